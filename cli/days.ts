import * as z from "zod";
import { PromoteError } from "../core/error.ts";
import { DAY_MS, dayOf } from "../core/leaf/usage-report.ts";

const UNIT_MS = { h: DAY_MS / 24, d: DAY_MS, w: 7 * DAY_MS };

/** Reads a date, or a time ago such as 30d, and gives the day in UTC that it falls on. */
export function parseDay(option: string, text: string, now = Date.now()): string {
  const [, count, unit] = /^(\d{1,4})([hdw])$/i.exec(text.trim()) ?? [];
  if (unit) return dayOf(now - Number(count) * UNIT_MS[unit.toLowerCase() as keyof typeof UNIT_MS]);
  if (z.iso.date().safeParse(text.trim()).success) return text.trim();
  throw new PromoteError("usage", `${option} ${text} is neither a date nor a time ago.`, {
    hint: "Give a date such as 2027-01-31, or hours, days or weeks, such as 12h, 30d or 2w.",
  });
}
