import * as z from "zod";
import { WEBHOOK_EVENTS } from "./outbox.ts";

const SECRET_FORM =
  "The webhook's secret must be whsec_ and 24 or more random bytes in base64. Make one: echo whsec_$(openssl rand -base64 32)";

/** The chart's `webhook` values, with the Secret's key `secret`. */
const webhookSchema = z.object({
  url: z
    .url({ protocol: /^https?$/, error: "webhook.url must be an http or https URL." })
    .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), "webhook.url must not hold credentials."),
  events: z.array(z.enum(WEBHOOK_EVENTS)).default([...WEBHOOK_EVENTS]),
  secret: z
    .string(SECRET_FORM)
    .transform((secret) => secret.trim().replace(/^whsec_/, ""))
    .pipe(z.base64(SECRET_FORM).min(32, SECRET_FORM)),
});

export type WebhookSettings = z.output<typeof webhookSchema>;

/** Gives nothing where the chart sets no webhook. */
export function readWebhookSettings(env: NodeJS.ProcessEnv): WebhookSettings | undefined {
  if (!env.PROMOTE_WEBHOOK) return undefined;
  const given = { ...JSON.parse(env.PROMOTE_WEBHOOK), secret: env.PROMOTE_WEBHOOK_SECRET };
  const { data, error } = webhookSchema.safeParse(given);
  if (error) throw new Error(error.issues[0]?.message);
  return data;
}
