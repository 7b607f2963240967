import { MetadataService } from '@aws-sdk/ec2-metadata-service';
import { invalid, ManagerError, messageOf } from '../../runtime/errors.js';

const IPV6_ENDPOINT = 'http://[fd00:ec2::254]';

/** Reads a path below `meta-data/`, never through a proxy. */
export async function readMetadata(env: NodeJS.ProcessEnv, path: string): Promise<string> {
  const named = env.AWS_EC2_METADATA_SERVICE_ENDPOINT;
  if (!named && env.AWS_EC2_METADATA_DISABLED?.toLowerCase() === 'true') {
    throw invalid('AWS_EC2_METADATA_DISABLED keeps this instance from learning its identity', 'unset it');
  }
  const overIpv6 = env.AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE?.toLowerCase() === 'ipv6';
  // A new client each time: after one refused token, a client never asks for another.
  const service = new MetadataService({
    endpoint: named || (overIpv6 ? IPV6_ENDPOINT : undefined),
    ec2MetadataV1Disabled: true,
    httpOptions: { timeout: 2000 },
    retries: 0,
  });
  try {
    return (await service.request(`latest/meta-data/${path}`, {})).trim();
  } catch (cause) {
    if ((cause as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode === 404) {
      throw new ManagerError('not-found', `the instance metadata has no ${path}`, { cause });
    }
    throw new ManagerError('unavailable', `cannot read the instance metadata: ${messageOf(cause)}`, {
      hint: 'enable its endpoint on the instance, with a hop limit of 2 for a container off the host network',
      cause,
    });
  }
}
