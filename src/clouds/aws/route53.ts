import { isIPv6 } from 'node:net';
import {
  type Change,
  ChangeResourceRecordSetsCommand,
  ListResourceRecordSetsCommand,
  type ResourceRecordSet,
  Route53Client,
} from '@aws-sdk/client-route-53';
import { withAttemptsTold } from '../../runtime/aws-attempts.js';
import { call, clientSettings } from './calls.js';
import { readMetadata } from './metadata.js';
import { sameAddress } from '../../network/discovery.js';

/** Short, because a member that moves keeps its name. */
const TTL_SECONDS = 30;

export interface NameRecord {
  zoneId: string;
  host: string;
  address: string;
}

/** One attempt to give a name this address and no other. It says whether that took a change. */
export async function writeRecord(
  env: NodeJS.ProcessEnv,
  record: NameRecord,
  signal: AbortSignal,
): Promise<boolean> {
  const client = await connect(env);
  const Changes = await changesDue(client, record, signal);
  if (Changes.length === 0) return false;
  const change = new ChangeResourceRecordSetsCommand({
    HostedZoneId: record.zoneId,
    ChangeBatch: { Changes },
  });
  await call('route53:ChangeResourceRecordSets', client.send(change, { abortSignal: signal }));
  return true;
}

export async function isPublished(
  env: NodeJS.ProcessEnv,
  record: NameRecord,
  signal: AbortSignal,
): Promise<boolean> {
  return (await changesDue(await connect(env), record, signal)).length === 0;
}

/** The region picks the partition: GovCloud and China each have a Route 53 of their own. */
async function connect(env: NodeJS.ProcessEnv): Promise<Route53Client> {
  const region =
    env.AWS_REGION ||
    env.AWS_DEFAULT_REGION ||
    // A host outside AWS has no region to go by.
    (await readMetadata(env, 'placement/region').catch(() => 'us-east-1'));
  const settings = clientSettings(env, 'ROUTE_53', region);
  return withAttemptsTold('route53', new Route53Client(settings));
}

async function changesDue(
  client: Route53Client,
  { zoneId: HostedZoneId, host, address }: NameRecord,
  signal: AbortSignal,
): Promise<Change[]> {
  const Name = `${host.toLowerCase().replace(/\.$/, '')}.`;
  const Type = isIPv6(address) ? 'AAAA' : 'A';
  // Listings are in the order of name and type, so a name's A and AAAA records come first.
  const list = new ListResourceRecordSetsCommand({ HostedZoneId, StartRecordName: Name, MaxItems: 10 });
  const listing = await call('route53:ListResourceRecordSets', client.send(list, { abortSignal: signal }));
  const present = (listing.ResourceRecordSets ?? []).filter(
    (set) => set.Name === Name && (set.Type === 'A' || set.Type === 'AAAA'),
  );
  const Changes = present
    .filter((set) => set.Type !== Type)
    .map((ResourceRecordSet): Change => ({ Action: 'DELETE', ResourceRecordSet }));
  if (!present.some((set) => holdsOnly(set, address))) {
    const ResourceRecords = [{ Value: address }];
    Changes.push({ Action: 'UPSERT', ResourceRecordSet: { Name, Type, TTL: TTL_SECONDS, ResourceRecords } });
  }
  return Changes;
}

function holdsOnly({ ResourceRecords = [] }: ResourceRecordSet, address: string): boolean {
  return ResourceRecords.length === 1 && sameAddress(ResourceRecords[0]?.Value ?? '', address);
}
