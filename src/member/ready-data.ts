import type * as z from 'zod';
import type { EtcdMember } from '../cluster/etcd-facts.js';
import { sameUrls } from '../cluster/membership.js';
import { READY_DATA } from '../cluster/operations/upgrade/state.js';
import { listOf } from '../cluster/phrases.js';
import { FIRST_WITHOUT_V2_STORE } from '../cluster/etcd-versions.js';
import { ignoring, ManagerError } from '../runtime/errors.js';
import type { V2Remains } from '../snapshot/v2-remains.js';
import type { EtcdFiles, StoredMembers } from './etcd-files.js';
import type { JobControls, Work } from './jobs.js';
import type { MemberClient } from './local-etcd.js';
import type { OrderContext } from './order-context.js';

const CALL = { timeoutMs: 5000 };
const CALLS_AT_ONCE = 32;
/** Ten times etcd's highest default for the entries between two snapshots. */
const MOST_ENTRIES = 1_000_000;
const NAMES_SHOWN = 5;
const REFUSED_BY_36 = 'etcd 3.6 would refuse or drop';

interface Subject {
  name: string;
  token: string;
  client: MemberClient;
  files: EtcdFiles;
}

type Readiness = z.infer<typeof READY_DATA.result>;

/** The members are rewritten under the order's fence. The job changes no key, revision or member. */
export async function readyData(
  minor: number,
  client: MemberClient,
  { name, local, work: { files } }: Pick<OrderContext, 'name' | 'local' | 'work'>,
): Promise<Work<Readiness>> {
  const subject = { name, token: local.membership?.token ?? '', client, files };
  if (minor < FIRST_WITHOUT_V2_STORE)
    return (controls) => checkV2Keys(subject, controls, `the copy to etcd 3.${minor} would drop`);
  if (minor > FIRST_WITHOUT_V2_STORE) return (controls) => readyFor37(subject, controls);
  await rewriteMembers(subject);
  return (controls) => readyFor36(subject, controls);
}

/**
 * Before 3.5.20, etcd did not store a promotion, a move or a joiner's name, and old restores left members behind.
 * From 3.5.26 an update that changes nothing makes every member store that entry whole, and drop the leftovers.
 */
async function rewriteMembers({ token, client, files }: Subject): Promise<void> {
  const stored = await files.storedMembers(token);
  const live = await client.members(CALL);
  const wrong = misstored(stored, live);
  // Before 3.5.31 the update would promote a learner.
  const any =
    zombiesOf(stored, live).length > 0 ? live.filter(({ isLearner }) => !isLearner).slice(0, 1) : [];
  for (const { id, peerUrls } of wrong.length > 0 ? wrong : any)
    await client.updateMember(id, peerUrls, CALL);
}

function misstored({ members }: StoredMembers, live: EtcdMember[]): EtcdMember[] {
  return live.filter(({ id, name, peerUrls, isLearner }) => {
    const entry = members.find((each) => each.id === id);
    return !isLearner && (entry?.name !== name || entry.isLearner || !sameUrls(entry.peerUrls, peerUrls));
  });
}

function zombiesOf({ members }: StoredMembers, live: EtcdMember[]): EtcdMember[] {
  return members.filter((entry) => !live.some(({ id }) => id === entry.id));
}

/** An `obstacle` in the result is what only the operator may remove. A job that fails is tried again. */
async function readyFor36(subject: Subject, controls: JobControls): Promise<Readiness> {
  await checkMembers(subject);
  if (!subject.files.servesV2) return checkV2Keys(subject, controls, REFUSED_BY_36);
  return {
    obstacle:
      'etcd serves its v2 API, and one call of that, even a health check, would crash every member on 3.6',
    hint: "take ETCD_ENABLE_V2 out of each host's settings, and restart its daemon",
    // The keys come first, since it takes that API to save them.
    ...(await checkV2Keys(subject, controls, REFUSED_BY_36).catch(ignoring('conflict'))),
  };
}

async function checkV2Keys(subject: Subject, controls: JobControls, fate: string): Promise<Readiness> {
  const { token, files } = subject;
  let remains = await files.v2Remains(token);
  if (remains.lastClientRequest !== undefined)
    remains = await snapshotPast(remains.lastClientRequest, subject, controls);
  const { names } = remains;
  if (names.length > 0) {
    const rest = names.length > NAMES_SHOWN ? [`${names.length - NAMES_SHOWN} more`] : [];
    return {
      obstacle: `etcd's v2 store holds ${listOf([...names.slice(0, NAMES_SHOWN), ...rest])}, which ${fate} and no backup has`,
      hint: 'set ETCD_ENABLE_V2=true, copy what you need, delete it with `ETCDCTL_API=2 etcdctl rm --recursive KEY` (or `user remove`, `role remove`), and take that setting away again',
    };
  }
  refuseRequest(remains.lastClientRequest);
  return {};
}

async function readyFor37(subject: Subject, controls: JobControls): Promise<Readiness> {
  const { token, files } = subject;
  const { lastRequest } = await files.v2Remains(token);
  if (lastRequest === undefined) return {};
  refuseRequest((await snapshotPast(lastRequest, subject, controls)).lastRequest);
  return {};
}

function refuseRequest(index: bigint | undefined): void {
  if (index !== undefined) throw new ManagerError('conflict', `entry ${index} of its log is a v2 request`);
}

async function checkMembers({ name, token, client, files }: Subject): Promise<void> {
  const stored = await files.storedMembers(token);
  const live = await client.members(CALL);
  const label = (member: EtcdMember): string => member.name || member.id.toString(16);
  const faults = [
    ...misstored(stored, live).map((member) => `has a wrong entry for ${label(member)}`),
    ...zombiesOf(stored, live).map((member) => `still lists the former member ${label(member)}`),
    ...live
      .filter(({ id }) => stored.removed.includes(id))
      .map((member) => `lists ${label(member)} as removed`),
  ];
  if (faults.length === 0) return;
  throw new ManagerError('conflict', `its database ${listOf(faults)}`, {
    hint: `if that lasts, run \`etcd-manager-ctl member replace ${name}\``,
  });
}

/**
 * etcd replays its log from the last snapshot, and takes a snapshot only after a set number of entries.
 * Listing the alarms makes an entry that changes nothing, so no member has to restart for it.
 */
async function snapshotPast(
  index: bigint,
  { token, client, files }: Subject,
  { signal, progress }: JobControls,
): Promise<V2Remains> {
  progress({ message: 'adding empty entries to the log, until etcd takes a snapshot past its v2 requests' });
  for (let added = 0; ; added += CALLS_AT_ONCE) {
    // The file is cheap to look for, but only the log says where etcd would start.
    if ((await files.snapshotIndex(token)) >= index) {
      const remains = await files.v2Remains(token);
      if (remains.snapshotIndex >= index) return remains;
    }
    signal.throwIfAborted();
    if (added >= MOST_ENTRIES) {
      throw new ManagerError('failed', `etcd took no snapshot of its log in ${MOST_ENTRIES} entries`, {
        hint: 'lower ETCD_SNAPSHOT_COUNT',
      });
    }
    await Promise.all(Array.from({ length: CALLS_AT_ONCE }, () => client.alarms(CALL)));
  }
}
