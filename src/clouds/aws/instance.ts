import { isIP } from 'node:net';
import { EC2Client } from '@aws-sdk/client-ec2';
import { MetadataService } from '@aws-sdk/ec2-metadata-service';
import { withAttemptsTold } from '../../runtime/aws-attempts.js';
import { hasCode, ManagerError, messageOf } from '../../runtime/errors.js';
import { clientSettings } from './calls.js';

const IPV6_ENDPOINT = 'http://[fd00:ec2::254]';

/** The EC2 instance that this daemon runs on. */
export interface Instance {
  id: string;
  zone: string;
  address: string;
  ec2: EC2Client;
  /** Reads a path below `meta-data/`. */
  metadata(path: string): Promise<string>;
}

/** Asks the metadata service when first called, and keeps the answer once there is one. */
export function thisInstance(env: Record<string, string | undefined>): () => Promise<Instance> {
  let known: Promise<Instance> | undefined;
  return () =>
    (known ??= identify(env).catch((error: unknown) => {
      known = undefined;
      throw error;
    }));
}

async function identify(env: Record<string, string | undefined>): Promise<Instance> {
  const metadata = (path: string): Promise<string> => readMetadata(env, path);
  const [id, zone, region, address] = await Promise.all([
    metadata('instance-id'),
    metadata('placement/availability-zone'),
    metadata('placement/region'),
    // kOps' daemons prefer IPv6, and look for each other there.
    metadata('ipv6').catch((error: unknown) => {
      if (hasCode(error, 'not-found')) return metadata('local-ipv4');
      throw error;
    }),
  ]);
  if (!isIP(address)) throw new ManagerError('failed', 'the instance metadata service gave no IP address');
  const ec2 = withAttemptsTold('ec2', new EC2Client(clientSettings(env, 'EC2', region)));
  return { id, zone, address, metadata, ec2 };
}

async function readMetadata(env: Record<string, string | undefined>, path: string): Promise<string> {
  const named = env.AWS_EC2_METADATA_SERVICE_ENDPOINT;
  if (!named && env.AWS_EC2_METADATA_DISABLED?.toLowerCase() === 'true') {
    throw new ManagerError(
      'usage',
      'AWS_EC2_METADATA_DISABLED keeps this instance from learning its identity',
      {
        hint: 'unset it',
      },
    );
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
