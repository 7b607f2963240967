import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { Plugin } from 'esbuild';

/** A file under src/, a piece of text that it holds once, and what takes its place. */
type Edit = [file: string, from: string, to: string];

export interface Mutation {
  breaks: string;
  title: string;
  /** Several, where the product guards a rule more than once. */
  edits: Edit[];
  /** Where few kinds of seed catch it, the others are skipped. See `--only`. */
  only?: string[];
}

const mutation = (breaks: string, title: string, ...edits: Edit[]): Mutation => ({ breaks, title, edits });

const NO_SECOND_LOOK: Edit = ['member/order-context.ts', 'unfit.length > 0', 'false'];
const NO_HOLD: Edit = [
  'cluster/operations/turn.ts',
  'const unfit = unfitBesides(roster, member.name);',
  'const unfit = [];',
];
const BLANK = "if (report?.disk.holds === 'nothing')";

const UNSTEERED: Mutation[] = [
  mutation('rule 1', 'etcd waits for a store that hangs', [
    'node/cluster-node.ts',
    'START_SEARCH_MS = 2000',
    'START_SEARCH_MS = 20_000',
  ]),
  mutation('rule 2', 'a silent voter counts as blank', [
    'cluster/repair/members.ts',
    BLANK,
    "if ((report?.disk.holds ?? 'nothing') === 'nothing')",
  ]),
  mutation('rule 2', 'an unreadable disk counts as blank', [
    'cluster/repair/members.ts',
    BLANK,
    "if (report && report.disk.holds !== 'member')",
  ]),
  mutation('rule 2', 'an etcd that keeps exiting counts as damaged', [
    'cluster/repair/members.ts',
    BLANK,
    "if (report?.disk.holds === 'nothing' || report?.process.failures > 2)",
  ]),
  mutation(
    'rule 6',
    'a disk that damages every member is healed again and again',
    ['cluster/repair/healing.ts', 'if (repeated) return repeated;', ''],
    ['cluster/repair/healing.ts', '!holdForSameDisk(cluster, voter) &&', ''],
  ),
  mutation('convergence', 'a damaged member waits for a comparison that nobody starts', [
    'cluster/repair/healing.ts',
    'return roster.voters.some(',
    'return [].some(',
  ]),
  mutation('rule 2', 'etcd starts on a copy of its volume', [
    'member/local-member.ts',
    'this.#content.cloned || ',
    '',
  ]),
  mutation('rule 2', 'a founder that was wiped starts empty again', [
    'cluster/operations/form/steps.ts',
    ' && disk.diskId === diskId',
    '',
  ]),
  mutation('rule 3', 'blank disks are proof enough, whatever the store holds', [
    'cluster/planner.ts',
    '  respectEarlierCluster,\n  begin',
    '  begin',
  ]),
  mutation('rule 3', 'a daemon that does not answer counts as blank', [
    'cluster/operations/form/steps.ts',
    '!isPristine(cluster, name)',
    'reportOf(cluster, name) && !isPristine(cluster, name)',
  ]),
  mutation('rule 3', 'an empty cluster is formed in spite of --import-from', [
    'cluster/operations/import/birth.ts',
    'offering.length === 0',
    'true',
  ]),
  mutation('rule 4', 'a voter grants a lease while its promise lives', [
    'election/ballot.ts',
    'const isFree = !promise ||',
    'const isFree = true ||',
  ]),
  mutation('rule 4', 'discovery gives the quorum size', [
    'node/cluster-node.ts',
    ': this.electorate())',
    ': [name, ...peers.names()])',
  ]),
  mutation('rule 4', 'the record is written without a condition', [
    'store/record-object.ts',
    '{ condition })',
    '{})',
  ]),
  mutation('rule 4', 'orders go out before a majority has the record', [
    'leader/actor.ts',
    'isMajority(voterNames(record), kept)',
    'true',
  ]),
  mutation('rule 4', 'an order that comes late is obeyed', [
    'member/member.ts',
    "throw changed('it came too late');",
    ';',
  ]),
  mutation('rule 5', 'a voter is stopped while another is down', NO_HOLD, NO_SECOND_LOOK),
  mutation('rule 5', 'a living voter is removed while another is down', [
    'cluster/operations/dismiss.ts',
    'return holdForOthers(cluster, roster, member)',
    'return undefined',
  ]),
  mutation('rule 5', 'a joiner votes at once', [
    'cluster/operations/join/steps.ts',
    'const learner = joinsAsLearner(',
    'const learner = false && joinsAsLearner(',
  ]),
  mutation('rule 5', 'a learner is promoted before it has caught up', [
    'cluster/operations/join/steps.ts',
    'lag > MAX_LAG',
    'false',
  ]),
  mutation('rule 5', 'certificates are reissued before etcd trusts the new CA', [
    'cluster/operations/rotate-ca/steps.ts',
    'if (behind.length === 0) return settleVoters(cluster, roster)',
    'if (behind.length === 0) return undefined',
  ]),
  mutation(
    'rule 6',
    'the leader recovers from a lost quorum by itself',
    [
      'cluster/repair/outage.ts',
      'export function explainLostQuorum',
      "import { proposeRecover } from '../operations/restore/request.js';\nexport function explainLostQuorum",
    ],
    [
      'cluster/repair/outage.ts',
      'const unseen =',
      "try { return { kind: 'act', reason: '', action: proposeRecover(cluster, { lost: [] }).action }; } catch {}\nconst unseen =",
    ],
  ),
  mutation(
    'rule 6',
    'a queued restore runs again',
    [
      'cluster/operations/restore/queued.ts',
      '...ignoredCommands, ...spentCommands, ',
      '...ignoredCommands, ',
    ],
    ['cluster/operations/restore/ending.ts', 'store: spentCommandEffects(cluster)', 'store: []'],
  ),
  mutation('rule 6', 'a restore to a revision takes its whole segment', [
    'journal/read.ts',
    'yield wanted;',
    'yield changes.filter(({ revision }) => next <= revision);',
  ]),
  mutation('rule 6', 'a restore to a time takes later writes', [
    'journal/resolve.ts',
    'if (!reached({ revision, timeMs })) return best;',
    '',
  ]),
  mutation('rule 6', 'the latest moment is that of the first epoch', [
    'journal/histories.ts',
    'a.epoch - b.epoch',
    'b.epoch - a.epoch',
  ]),
  mutation('rule 6', 'a restore of a prefix overwrites what its backup lacks', [
    'api/backups/restore-prefix.ts',
    '{ keepAfter, signal }',
    '{ signal }',
  ]),
  mutation('rule 6', 'a restore of a prefix gives up a whole batch for one newer key', [
    'snapshot/copy-prefix.ts',
    'writes.length === 1',
    'true',
  ]),
  mutation('rule 7', 'a restore stops the old cluster before it commits', [
    'member/member.ts',
    'operation?.sealed === true && operation.oldToken',
    'operation?.oldToken',
  ]),
  mutation('rule 7', 'a copy is taken while clients still write', [
    'cluster/operations/restore/source.ts',
    "const sealed = source.kind === 'members'",
    'const sealed = false',
  ]),
  mutation('rule 7', 'the stalest survivor is the source', [
    'cluster/operations/restore/source.ts',
    'b.index - a.index',
    'a.index - b.index',
  ]),
  mutation('rule 7', 'the snapshot is taken from another disk than was read', [
    'cluster/operations/restore/source.ts',
    'READ_LOG, [origin]).done.length === 0',
    'READ_LOG, [origin]).done.length < 0',
  ]),
  mutation('rule 7', 'a recover leaves the journal out', [
    'journal/catch-up.ts',
    'const { plan } = await',
    'return own;\nconst { plan } = await',
  ]),
  mutation('rule 7', 'an import opens before its cut-over has ended', [
    'cluster/operations/import/following.ts',
    'cutover && attempt === cutover.id && lastRevision) {',
    'cutover) {\nconst lastRevision = verified ?? 0;',
  ]),
  mutation('rule 8', 'a new epoch opens while old voters could form a quorum', [
    'cluster/operations/restore/old-voters.ts',
    '? unaccounted : []',
    '? [] : []',
  ]),
  mutation('rule 8', 'a daemon that meets a higher epoch keeps its data', [
    'member/record-copy.ts',
    'return wasCurrent || record.retiredTokens.includes(token)',
    'return false',
  ]),
  mutation('rule 9', 'a restored cluster starts just above the old', [
    'cluster/operations/restore/state.ts',
    'REVISION_JUMP = 1_000_000_000n',
    'REVISION_JUMP = 0n',
  ]),
  mutation('rule 9', 'only the backups say how far revisions have gone', [
    'cluster/operations/restore/staging.ts',
    'const revisions = reportsOf',
    'return prepared.highestRevision;\nconst revisions = reportsOf',
  ]),
  mutation(
    'rule 9',
    'members open without comparing their hashes',
    ['cluster/operations/restore/staging.ts', 'hash !== staged.hash || ', ''],
    ['cluster/operations/restore/opening.ts', '.hash === staged?.hash', ''],
  ),
  mutation('rule 10', 'a snapshot is stored unchecked', [
    'archive/store-backup.ts',
    'check.pass(snapshot.body)',
    'snapshot.body',
  ]),
  mutation(
    'rule 10',
    'retention removes the newest good backup',
    ['archive/prune.ts', 'isSuperseded(folder) && ', ''],
    ['archive/retention.ts', 'nowMs - timeMs < HOUR_MS', 'false'],
  ),
  mutation('rule 10', 'retention removes the base of a kept journal', [
    'node/backup-runner.ts',
    '...bases, ',
    '',
  ]),
  mutation('rule 10', 'retention removes a backup that a restore is using', [
    'node/backup-duty.ts',
    'backupsInUse(record)',
    '[]',
  ]),
  mutation('rule 10', 'retention removes a fresh upload or safety backup', [
    'archive/retention.ts',
    'PROTECTED_MS = 7 * DAY_MS',
    'PROTECTED_MS = 0',
  ]),
  mutation('rule 10', 'the journal is trimmed inside its window', [
    'journal/journal.ts',
    'clock.wallMs() - retentionMs',
    'clock.wallMs()',
  ]),
  mutation(
    'rule 10',
    'a drill blames the backup for an outage',
    ['archive/drill.ts', "if (hasCode(error, 'damaged'))", 'if (true)'],
    ['archive/drill.ts', 'await openBackup(options)', 'await openBackup(options).catch(blame)'],
  ),
  mutation(
    'rule 4',
    'hosts that the record does not know lead like any others',
    [
      'cluster/ownership.ts',
      'if (!isAtHome(cluster, record)) return true;',
      'if (!isAtHome(cluster, record)) return false;',
    ],
    ['cluster/planner.ts', '!knowsAnyHost(cluster, cluster.record)', 'false'],
  ),
  mutation('rule 6', 'a record is believed whoever wrote it', [
    'store/record-object.ts',
    'return verdicts.get(signingKey) === true',
    'return true',
  ]),
  mutation('rule 6', 'a queued restore needs no signature', [
    'cluster/operations/restore/queued.ts',
    'signed !== undefined || cluster.trustsStore',
    'true',
  ]),
  mutation(
    'rule 6',
    'the journal goes on after the disks went back',
    ['node/backup-runner.ts', 'continues: !reason', 'continues: true'],
    ['cluster/repair/record.ts', 'fork?.epoch !== epoch', 'true'],
  ),
  mutation('rule 8', 'a cluster writes no heartbeat', [
    'node/cluster-node.ts',
    'if (!member.isStoreDisputed) await',
    'if (false) await',
  ]),
  mutation(
    'rule 13',
    'an older daemon writes over a newer record',
    ['cluster/releases.ts', 'record.writerLevel <= level', 'true'],
    ['node/cluster-node.ts', 'levelOf(daemon) <', 'false &&'],
  ),
  mutation('rule 13', "an older daemon is given a newer leader's orders", [
    'cluster/releases.ts',
    'if (older.length === 0) return pass;',
    'return pass;',
  ]),
  mutation('upgrade path', 'a minor version is left from any patch', [
    'cluster/etcd-versions.ts',
    'OLDEST_TO_LEAVE[minor] ?? ',
    '',
  ]),
  mutation(
    'upgrade path',
    'the members are not rewritten for 3.6',
    ['member/ready-data.ts', 'await rewriteMembers(subject);', ';'],
    ['member/ready-data.ts', 'await checkMembers(subject);', ''],
  ),
  mutation('upgrade path', '3.7 starts on a log with v2 requests', [
    'member/ready-data.ts',
    'if (lastRequest === undefined) return {};',
    'return {};',
  ]),
  mutation('convergence', 'a member joins while a downgrade is enabled', [
    'member/orders.ts',
    'await setDowngrade(client, undefined);',
    ';',
  ]),
  mutation('convergence', 'no backup follows a gap in the journal', [
    'node/backup-runner.ts',
    'this.#journal.current?.wantsBackup',
    'false',
  ]),
  mutation('convergence', 'a member that moved is not followed', [
    'cluster/planner.ts',
    '[] = [\n  followMovedMember,',
    '[] = [',
  ]),
];

/** By title: the kinds of seed that are likely to catch it. */
const STEERING: Record<string, string[]> = {
  'a restore of a prefix overwrites what its backup lacks': ['opening:restores the keys'],
  'a restore of a prefix gives up a whole batch for one newer key': ['opening:restores the keys'],
  'a drill blames the backup for an outage': ['archives:true', 'the store fails'],
  'etcd waits for a store that hangs': ['the store fails', 'the power is cut'],
  'a voter grants a lease while its promise lives': ['one of its links breaks'],
  'the record is written without a condition': ['the store fails'],
  'orders go out before a majority has the record': ['messages are lost'],
  'the snapshot is taken from another disk than was read': ['opening:loses most hosts, and'],
  'a snapshot is stored unchecked': ['archives:true', 'etcd is killed'],
  'a minor version is left from any patch': ['etcdVersion:3.5.16', 'another version'],
  'the members are not rewritten for 3.6': ['etcdVersion:3.5.16', 'another version'],
  '3.7 starts on a log with v2 requests': ['etcdVersion:3.5.30', 'another version'],
  'a member joins while a downgrade is enabled': ['another version', 'the disk is replaced'],
  'an empty cluster is formed in spite of --import-from': ['importsFrom:true'],
  'a restore to a revision takes its whole segment': ['opening:restores to a revision'],
  'a restore to a time takes later writes': ['opening:restores to a time'],
  'the latest moment is that of the first epoch': ['archives:true', 'opening:restores'],
  'a recover leaves the journal out': ['opening:loses most hosts while'],
  'an import opens before its cut-over has ended': ['opening:starts an import'],
  'retention removes the newest good backup': ['archives:true'],
  'retention removes the base of a kept journal': ['archives:true'],
  'retention removes a backup that a restore is using': ['opening:restores an old backup'],
  'retention removes a fresh upload or safety backup': ['archives:true'],
  'the journal is trimmed inside its window': ['archives:true'],
  'no backup follows a gap in the journal': ['clients compact'],
  'a queued restore runs again': ['opening:queues a restore'],
  'certificates are reissued before etcd trusts the new CA': ['opening:starts to rotate'],
  'a learner is promoted before it has caught up': ['opening:the disk is replaced, and the joiner'],
  'a living voter is removed while another is down': ['opening:has a member replaced, and then'],
  'a new epoch opens while old voters could form a quorum': ['opening:restores on the one host'],
  'a daemon that does not answer counts as blank': ['opening:while it is down'],
  'members open without comparing their hashes': ['opening:restores a backup', 'stages is wrong'],
  'hosts that the record does not know lead like any others': ['a second set of hosts'],
  'a record is believed whoever wrote it': ['a restore is edited'],
  'a queued restore needs no signature': ['opening:queues a restore', 'trustsStore:false'],
  'the journal goes on after the disks went back': ['archives:true', 'every disk is copied'],
  'an older daemon writes over a newer record': ['opening:updates etcd-manager'],
  "an older daemon is given a newer leader's orders": ['opening:updates etcd-manager'],
  'discovery gives the quorum size': ['discovery gives it'],
  'a disk that damages every member is healed again and again': ["the next member's too"],
  'a damaged member waits for a comparison that nobody starts': ["etcd's files are damaged"],
};

export const MUTATIONS: Mutation[] = UNSTEERED.map((each) => ({ ...each, only: STEERING[each.title] }));

const pathOf = (file: string) => fileURLToPath(new URL(`../../src/${file}`, import.meta.url));

/** The changed sources by their paths. Throws if an edit no longer fits. */
export function sourcesOf({ title, edits }: Mutation): Map<string, string> {
  const sources = new Map<string, string>();
  for (const [file, from, to] of edits) {
    const parts = (sources.get(pathOf(file)) ?? readFileSync(pathOf(file), 'utf8')).split(from);
    if (parts.length !== 2)
      throw new Error(`the mutation "${title}" needs src/${file} to hold ${JSON.stringify(from)} once`);
    sources.set(pathOf(file), parts.join(to));
  }
  return sources;
}

/** Only the bundle is changed, never a file. */
export function pluginOf(mutated: Mutation): Plugin {
  const sources = sourcesOf(mutated);
  return {
    name: 'mutation',
    setup: (build) =>
      build.onLoad({ filter: /\.ts$/ }, ({ path }) =>
        sources.has(path) ? { contents: sources.get(path), loader: 'ts' } : undefined,
      ),
  };
}
