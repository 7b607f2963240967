import { valueOf } from '../../../src/cluster/known.js';
import { voterNames } from '../../../src/cluster/record.js';
import { bareVersion } from '../../../src/cluster/spec.js';
import { CREATED_MARKER_KEY } from '../../../src/store/control-files.js';
import { majorityOf, votersOf } from '../etcd/data.js';
import type { World } from '../world.js';
import type { Write } from './ledger.js';

/** What keeps the cluster from being as the spec asks, with nothing left to do. Undefined if nothing does. */
export function unsettled(world: World): string | undefined {
  const { raft, lastPass, bucket } = world;
  const record = world.leadership.stored;
  if (!lastPass || lastPass.atMs < world.upsetMs) return 'no daemon has led since the last fault';
  if (lastPass.verdict.kind !== 'pass') return `the last leader said: ${lastPass.verdict.reason}`;
  if (lastPass.host.daemon?.node.election.leadingTerm() === undefined) return 'no daemon leads';
  if (!record || !bucket.objects.has(CREATED_MARKER_KEY)) return 'the store lacks the record or the marker';
  const running = record.operations.find(({ kind }) => kind !== 'compare');
  if (running) return `the operation ${running.kind} still runs`;
  if (new Set(world.hosts.map(({ level }) => level)).size > 1) return 'an update is unfinished';
  if (world.operator.isAsking) return 'a request is under way';

  const { spec } = record;
  if (
    JSON.stringify(valueOf(lastPass.cluster.store.spec)) !== JSON.stringify(spec) ||
    lastPass.atMs < world.operator.actedMs
  )
    return 'the leader has not seen the last request';
  const serving = raft.processes.filter((process) => raft.serves(process) && !process.launch.quarantined);
  const names = serving.map(({ site }) => site.name).sort();
  if (serving.length !== spec.memberCount) return `${names.join(', ')} serve`;
  if (serving.length !== raft.processes.length) return 'an etcd runs that does not serve';
  if (serving[0].data.head.members.length !== serving.length)
    return 'etcd lists a member that does not serve';
  const { minor, downgradeTo, alarms } = serving[0].data.head;
  if (minor !== serving[0].minor || downgradeTo) return `etcd's cluster version is 3.${minor}`;
  if (alarms.length > 0) return 'an alarm stands';
  if (serving.length > 2 && serving.some(({ data }) => data.damage)) return 'a member has diverged';
  if (voterNames(record).join() !== names.join()) return `the record's voters are ${voterNames(record)}`;
  for (const { name, disk, etcd, settings, urls, destroyed } of world.hosts) {
    if (destroyed) continue;
    if (disk.staged) return `${name} keeps staged data`;
    if (disk.record?.nonce !== record.nonce) return `${name} lacks the newest record`;
    if (!etcd?.running) continue;
    if (etcd.launch.version !== bareVersion(spec.etcdVersion)) return `${name} runs ${etcd.launch.version}`;
    if (etcd.launch.settings !== settings) return `${name} runs with old settings`;
    // A rotation is forgotten with the last copy of the record.
    if (etcd.launch.trusted.length > 1 && !world.epochs.recordWasDeleted && !world.epochs.wasRotationLost)
      return `${name} trusts two CAs`;
    if (!etcd.knowsAddressOf(etcd)) return `etcd does not list ${name} at ${urls.peer[0]}`;
  }
  return undefined;
}

/** Undefined once the store could bring the write back, or the data that has replaced it. */
export function unjournalled({ archive, leadership }: World, write: Write | undefined): string | undefined {
  const { token } = leadership.stored;
  const revision = write?.token === token ? write.entry.revision : 1;
  return archive.newestRevision(token) < revision
    ? `the store does not reach revision ${revision}`
    : undefined;
}

/** Whether so many voters have lost their data, or each other's addresses, that only an operator can help. */
export function isQuorumLost(world: World): boolean {
  const token = world.operator.record?.token ?? world.ledger.token;
  const holders = world.hosts.filter(
    ({ disk }) => disk.data && disk.data.token === token && !disk.cloned && !disk.data.broken,
  );
  const newest = world.ledger.token === token ? world.ledger.newest : undefined;
  const [freshest] = holders.map(({ disk }) => disk.data).sort((a, b) => b.head.index - a.head.index);
  if (!freshest || (newest && freshest.head.index < newest.index)) return true;
  const voters = votersOf(freshest.head);
  const present = voters.flatMap(({ id, peerUrls }) => {
    const host = holders.find(({ disk }) => disk.data.memberId === id);
    return host ? { hasMoved: host.urls.peer[0] !== peerUrls[0] } : [];
  });
  if (present.length > 1 && present.every(({ hasMoved }) => hasMoved)) return true;
  return present.length < majorityOf(voters.length);
}
