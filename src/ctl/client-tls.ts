import { cleanBundle, cleanClientPair, type GivenPem } from '../pki/given-tls.js';
import { readPemText } from '../pki/pem.js';
import { ANY_DAEMON_NAME } from '../pki/roles.js';
import type { ChannelTls } from '../api/channel.js';
import { hasCode, invalid, ManagerError, messageOf } from '../runtime/errors.js';
import type { GlobalOptions } from './global-options.js';

/** The certificate that was given, or else one made on the spot from the CA. */
export async function clientTls(
  { cert, key, cacert }: GlobalOptions,
  pkiDir: () => Promise<string>,
): Promise<ChannelTls> {
  if (!cert && !key && !cacert) {
    const { operatorCredentials } = await import('../pki/operator-credentials.js');
    const credentials = await operatorCredentials(await pkiDir()).catch((cause: unknown) => {
      if (!hasCode(cause, 'not-found')) throw cause;
      throw new ManagerError('usage', messageOf(cause), {
        cause,
        hint: "give --pki-dir with the cluster's CAs, or --cert, --key and --cacert, or --insecure",
      });
    });
    return { ...credentials, serverName: ANY_DAEMON_NAME };
  }
  if (!cert || !key || !cacert) {
    throw invalid(
      '--cert, --key and --cacert go together',
      'they are for reaching the daemons, not an etcd; etcd-manager-ctl certs issue writes all three',
    );
  }
  const given = async (what: string): Promise<GivenPem> => ({ what, text: await readPemText(what) });
  return {
    ...cleanClientPair(await given(cert), await given(key), Date.now()),
    ca: cleanBundle(await given(cacert)),
    serverName: ANY_DAEMON_NAME,
  };
}
