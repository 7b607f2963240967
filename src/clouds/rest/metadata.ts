import { isIP } from 'node:net';
import { exchange, readReply, whyUnanswered } from '../../runtime/rest/exchange.js';
import { withDeadline } from '../../runtime/deadline.js';
import { ManagerError } from '../../runtime/errors.js';

const LIMIT_MS = 2000;

/** Asks the instance's metadata service, never through a proxy. */
export async function readMetadata(url: URL, headers?: Record<string, string>): Promise<string> {
  const hint = 'check that --volume-provider names the cloud that this host is in';
  const { status, text } = await withDeadline(LIMIT_MS, undefined, async (signal) =>
    readReply(await exchange({ url, headers }, false, signal)),
  ).catch((cause: unknown) => {
    throw new ManagerError('unavailable', `cannot read the instance metadata: ${whyUnanswered(cause)}`, {
      hint,
      cause,
    });
  });
  if (status === 200) return text.trim();
  if (status === 404)
    throw new ManagerError('not-found', `the instance metadata has no ${url.pathname}`, { hint });
  throw new ManagerError('unavailable', `cannot read the instance metadata: it answered ${status}`);
}

export function privateAddress(address: string | undefined): string {
  if (address && isIP(address)) return address;
  throw new ManagerError('not-found', 'this instance has no private address', {
    hint: 'attach it to the private network that the members share',
  });
}
