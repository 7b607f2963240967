import * as z from 'zod';

export const certificateExpirySchema = z.object({
  path: z.string(),
  /** `issued` ones are the daemon's to renew; `client` ones are only watched. */
  kind: z.enum(['ca', 'issued', 'client']).catch('client'),
  notAfterMs: z.number(),
  /** Set once it is time to act: a sentence with the path and the date. */
  warning: z.string().optional(),
});
export type CertificateExpiry = z.infer<typeof certificateExpirySchema>;
