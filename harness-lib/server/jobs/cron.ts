import { CronExpressionParser } from "cron-parser";
import { messageOf, PromoteError } from "../../../core/error.ts";

export const CRON_HINT =
  "Give five fields in quotes: minute, hour, day of the month, month, and day of the week from 0 (Sunday) to 6. For 02:30 on weekdays: --cron '30 2 * * 1-5'.";
export const TIME_ZONE_HINT =
  "Give an IANA name with its capitals, such as Europe/Berlin or Etc/UTC.";

/** When a CronJob fires next, in milliseconds since 1970. Throws if it never would. */
export function nextFiring(cron: string, timeZone: string, now = new Date()): number {
  try {
    new Intl.DateTimeFormat("en", { timeZone });
  } catch {
    const message = `There is no time zone ${JSON.stringify(timeZone)}.`;
    throw new PromoteError("schedule_invalid", message, { hint: TIME_ZONE_HINT });
  }
  const line = cron.trim().replace(/^@midnight$/, "@daily");
  try {
    // The parser fills in fields that are missing, and takes a sixth for the seconds.
    const fields = line.split(/\s+/).length;
    if (fields !== (line.startsWith("@") ? 1 : 5)) throw new Error(`it has ${fields} fields`);
    return CronExpressionParser.parse(line, { tz: timeZone, currentDate: now }).next().getTime();
  } catch (error) {
    const message = `${JSON.stringify(cron)} is no usable cron line: ${messageOf(error)}`;
    throw new PromoteError("schedule_invalid", message, { hint: CRON_HINT });
  }
}
