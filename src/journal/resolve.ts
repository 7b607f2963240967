import type { Archive } from '../archive/archive.js';
import { ownerOf, refusalOf } from '../archive/encryption/trust.js';
import { sameAuth } from '../cluster/auth-state.js';
import { describePoint, type Point } from '../cluster/journal-facts.js';
import { describeMoment, epochName, type Moment } from '../cluster/moment.js';
import { timeOf } from '../cluster/phrases.js';
import { hasCode, ManagerError, messageOf, refused } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import { isGoodUpload, isLatestCandidate, type Backup } from '../archive/catalog.js';
import { believed, notesOnDoubted, refuseRivalSigner, vouchFor, type Scope } from './believed.js';
import type { Covered } from './coverage.js';
import { folderOfEntry, furthest, isSegment, journalFolder, type JournalEntry } from './entries.js';
import { historiesOf, holeAfter, servesLatest, type History } from './histories.js';
import { PLAIN, type MomentPlan } from '../cluster/moment-plan.js';
import { missingSegment, readJournal } from './read.js';
import { sameLineage, type Lineage } from '../cluster/lineage.js';
import type { StoredReach } from '../cluster/operations/restore/request.js';
import { REVISION_JUMP } from '../cluster/operations/restore/state.js';
import { readHoldings, type Holdings } from './contents.js';
import { fetchEntry } from './segment.js';

/** Earlier backups to try if the nearest one turns out to be damaged, or to hold revisions past the target. */
const FALLBACKS = 2;

/** Decides which backup and which revisions make up a moment. It changes nothing. */
export async function resolveMoment(
  store: Archive,
  moment: Moment,
  call: StoreCall = {},
): Promise<MomentPlan> {
  let isInDoubt = false;
  const attempt = async (isPatient: boolean): Promise<MomentPlan> => {
    const holdings = await readHoldings(store, { ...call, isPatient });
    isInDoubt = holdings.mirrorProblem !== undefined;
    return planFrom(holdings, moment, call);
  };
  // A listing that straddles a merge shows a hole that is not there, and a slow mirror may hold what is missing.
  return attempt(false).catch((error: unknown) => {
    if (isInDoubt || hasCode(error, 'damaged')) return attempt(true);
    throw error;
  });
}

/** Plain data is a last resort, for an operator who names a moment that nothing signed can give. */
async function planFrom(all: Holdings, moment: Moment, call: StoreCall): Promise<MomentPlan> {
  const { store, entries } = all;
  const isLatest = moment.kind === 'latest' && moment.epoch === undefined;
  const planIn = async (scope: Scope): Promise<MomentPlan> => {
    const used = believed(store, all.backups, entries, scope);
    const usable = isLatest
      ? used.backups.filter((backup) => servesLatest(backup, used.entries))
      : used.backups;
    const histories = historiesOf(usable, used.entries);
    const found =
      moment.kind === 'latest'
        ? planLast(store, histories, used.backups, moment.epoch)
        : await planExact(store, histories, moment, call);
    const plan = vouchFor(store, found, used);
    if (isLatest) refuseRivalSigner(store, plan, used);
    await authenticateEnd(store, plan, used.entries, call);
    const doubted = moment.kind === 'latest' ? notesOnDoubted(plan, all, used) : [];
    return { ...plan, notes: [...plan.notes, ...doubted, ...notesOn(all)] };
  };
  try {
    return await planIn(isLatest ? 'present' : 'signed');
  } catch (error) {
    if (!hasCode(error, 'not-found', 'refused')) throw error;
    if (!isLatest) return planIn('any');
    throw hasCode(error, 'not-found') ? noLatest(all) : error;
  }
}

/** Says what the store has instead. */
function noLatest({ store, backups, unreadable, mirrorProblem }: Holdings): ManagerError {
  const other = backups.find((backup) => isLatestCandidate(backup) || isGoodUpload(backup));
  const refusal = other && refusalOf(store, other);
  if (refusal) return refusal;
  if (other) {
    const what = other.signed
      ? `backup ${other.name} is of the cluster ${other.sidecar?.clusterName}`
      : `the newest, ${other.name}, is not signed, so anyone who can write there could have made it`;
    const epoch = other.signed ? undefined : other.sidecar?.lineage?.epoch;
    return refused(
      `${store.url} holds no backup that this cluster has signed: ${what}`,
      `if you trust it, restore it by its name${epoch === undefined ? '' : `, or restore ${epochName(epoch)} to add its journal`}`,
    );
  }
  const why = [...unreadable.values()].slice(0, 1).concat(mirrorProblem ?? []);
  return new ManagerError('not-found', [`there is no backup to restore in ${store.url}`, ...why].join('; '), {
    hint: 'check --backup-store; `etcd-manager-ctl backup list` shows the backups',
  });
}

function notesOn({ unreadable, mirrorProblem }: Holdings): string[] {
  return [
    ...[...unreadable].map(([name, why]) => `backup ${name} is unreadable and was not used: ${why}`),
    ...(mirrorProblem ? [mirrorProblem] : []),
  ];
}

/** The plan for a backup that an operator names. It fails if this host would not open that backup. */
export function planOfNamed(store: Archive, backup: Backup): MomentPlan {
  const { sidecar, signed } = backup;
  const { clusterName = sidecar?.clusterName } = ownerOf(store);
  const isOthers = signed && (sidecar?.clusterName ?? clusterName) !== clusterName;
  const plan = planOfBackup(
    backup,
    isOthers ? [`this is a backup of the cluster ${sidecar?.clusterName}`] : [],
  );
  return vouchFor(store, { ...plan, lineage: sidecar?.lineage }, { backups: [backup], entries: [] });
}

export function describePlan(
  { lineage, revision, timeMs, exact }: MomentPlan,
  { name, sidecar }: Backup,
): string {
  const epoch = lineage ? ` of epoch ${lineage.epoch}` : '';
  return revision > (sidecar?.revision ?? 0n) || exact
    ? `revision ${revision}${epoch} (${timeOf(timeMs)}, from backup ${name} and the journal)`
    : `backup ${name}${epoch}`;
}

function planLast(
  store: Archive,
  histories: History[],
  backups: Backup[],
  epoch: number | undefined,
): MomentPlan {
  if (epoch === undefined) return planLatest(store, histories.at(-1), backups);
  const history = histories.findLast(({ lineage }) => lineage.epoch === epoch);
  if (history) return planLatest(store, history, []);
  throw new ManagerError('not-found', `${store.url} holds no good backup of epoch ${epoch}`, {
    hint: '`etcd-manager-ctl backup list` shows the backups and their epochs',
  });
}

/** The newest moment of one history that can be restored, and what the store has or may have beyond it. */
export async function reachOf(store: Archive, lineage: Lineage, call: StoreCall = {}): Promise<StoredReach> {
  const all = await readHoldings(store, call);
  const used = believed(store, all.backups, all.entries, 'present');
  // The survivor's own data will do without them.
  const backups = used.backups.filter((backup) => !refusalOf(store, backup));
  const entries = used.entries.filter((entry) => folderOfEntry(entry) === journalFolder(lineage));
  const history = historiesOf(backups, entries).find((each) => sameLineage(each.lineage, lineage));
  const span = history?.spans.at(-1);
  const last = furthest(entries.filter(isSegment))?.last ?? 0n;
  const reached = span?.to.revision ?? 0n;
  const stranded = `the journal has revisions up to ${last}, but a backup or a segment before them is missing, damaged or under a key that this host lacks; those that the survivor lacks may be lost`;
  // Nothing proves that the survivor continues it, since disks that went back keep their token too.
  const earlier = historiesOf(backups, used.entries).findLast(
    ({ lineage: { token, epoch } }) => !history && token === lineage.token && epoch < lineage.epoch,
  );
  const end = earlier?.spans.at(-1)?.to;
  const unused =
    earlier &&
    end &&
    `epoch ${lineage.epoch} has no backup yet, and the journal of epoch ${earlier.lineage.epoch} is not used; if the survivor is behind ${describePoint(end)}, \`restore ${epochName(earlier.lineage.epoch)}\` may lose less`;
  return {
    plan:
      history &&
      span &&
      vouchFor(store, { ...planOf(history, span, span.to), exact: false }, { backups, entries }),
    problems: [...(last > reached ? [stranded] : []), ...(unused ? [unused] : []), ...notesOn(all)],
  };
}

/** `backups` are newest first. */
function planLatest(store: Archive, history: History | undefined, backups: Backup[]): MomentPlan {
  const span = history?.spans.at(-1);
  const own = backups.find(isLatestCandidate);
  const upload = backups.find(isGoodUpload);
  const passedOver = (timeMs: number): string[] =>
    upload && upload.takenMs > timeMs
      ? [`the upload ${upload.name} came later, and is restored only by its name`]
      : [];
  // kOps' backups belong to no lineage, so only their time can be compared.
  if (own && !own.sidecar?.lineage && (!span || own.takenMs > span.to.timeMs))
    return planOfBackup(own, passedOver(own.takenMs));
  // A cluster that was never written to has nothing that an upload with data should give way to.
  if (upload && (!span || (span.to.revision <= 1n && (upload.sidecar?.revision ?? 0n) > 1n))) {
    return planOfBackup(upload, [
      `the latest is the upload ${upload.name}, whose data may be far older than its name, or another cluster's`,
    ]);
  }
  if (!history || !span) throw new ManagerError('not-found', `there is no backup to restore in ${store.url}`);
  const hole = holeAfter(history, span);
  if (hole && !hole.recorded) throw missingSegment(history.lineage, hole.first, hole.last);
  const lost =
    hole && `revisions from ${hole.first} on cannot be restored: no backup follows the journal's gap`;
  const notes = [...(lost ? [lost] : []), ...passedOver(span.to.timeMs)];
  return { ...planOf(history, span, span.to), exact: false, notes };
}

function planOfBackup({ name, takenMs, sidecar }: Backup, notes: string[]): MomentPlan {
  return {
    base: name,
    fallbacks: [],
    revision: sidecar?.revision ?? 0n,
    timeMs: takenMs,
    exact: false,
    notes,
  };
}

async function planExact(
  store: Archive,
  histories: History[],
  moment: Exclude<Moment, { kind: 'latest' }>,
  call: StoreCall,
): Promise<MomentPlan> {
  const past = (point: Point): number =>
    moment.kind === 'time' ? point.timeMs - moment.timeMs : Number(point.revision - moment.revision);
  const all = histories.flatMap((history) => history.spans.map((span) => ({ history, span })));
  const begun = all.filter(({ span }) => past(span.from) <= 0);
  const holding = begun.findLast(({ span }) => past(span.to) >= 0);
  const before = holding ?? begun.at(-1);
  if (holding) {
    const { history, span } = holding;
    const point = await pointIn(store, history, span, moment, call);
    const plan = planOf(history, span, point, moment.kind === 'time' ? moment.timeMs : Infinity);
    const isBackup = span.bases.some((base) => base.revision === point.revision);
    const notes = [
      ...plan.notes,
      ...(moment.kind === 'revision' ? notesOnReuse(histories, history, point) : []),
    ];
    return { ...plan, notes, exact: moment.kind === 'revision' || !isBackup };
  }
  const after = all.find(({ span }) => past(span.from) > 0);
  const hole = before && holeAfter(before.history, before.span);
  // Nothing is written while a cluster is idle, so its last revision stands until its epoch ends.
  if (moment.kind === 'time' && before && !hole && before.span === before.history.spans.at(-1)) {
    const note = `epoch ${before.history.lineage.epoch} has nothing stored after ${describePoint(before.span.to)}`;
    return { ...planOf(before.history, before.span, before.span.to), exact: false, notes: [note] };
  }
  const nearest = [before?.span.to, after?.span.from].flatMap((point) => (point ? describePoint(point) : []));
  const hint =
    nearest.length > 0
      ? `the nearest that can be restored: ${nearest.join(' and ')}`
      : 'no backup here has a journal; restore a backup by its name';
  if (before && hole && !hole.recorded && before.history.entries.some((entry) => entry.first < hole.first)) {
    throw missingSegment(before.history.lineage, hole.first, hole.last, hint);
  }
  const why = hole?.recorded ? 'falls in a gap of the journal' : 'is outside what the journal holds';
  throw refused(`${describeMoment(moment)} ${why}`, hint);
}

/** A restore jumps far ahead, but after disks went back the next epoch uses the same revision numbers again. */
function notesOnReuse(histories: History[], history: History, { revision }: Point): string[] {
  const next = histories[histories.indexOf(history) + 1];
  const from = next?.spans[0]?.from;
  if (next?.lineage.clusterUid !== history.lineage.clusterUid || !from) return [];
  if (from.revision <= revision || from.revision >= revision + REVISION_JUMP / 2n) return [];
  return [
    `this is revision ${revision} of epoch ${history.lineage.epoch}. If the disks went back to before it, the cluster has since given that number to another write, which the store lacks: epoch ${next.lineage.epoch} can be restored from ${describePoint(from)}`,
  ];
}

/** A time means the last revision that is known to have been written by then. */
async function pointIn(
  store: Archive,
  { lineage, entries }: History,
  span: Covered,
  moment: Exclude<Moment, { kind: 'latest' }>,
  call: StoreCall,
): Promise<Point> {
  const reached = (point: Point): boolean =>
    moment.kind === 'time' ? point.timeMs <= moment.timeMs : point.revision <= moment.revision;
  let best: Point = span.bases.findLast(reached) ?? span.from;
  const segments = entries.filter((entry) => isSegment(entry) && entry.last <= span.to.revision);
  const whole = furthest(segments.filter(({ last, timeMs }) => reached({ revision: last, timeMs })));
  if (whole && whole.last > best.revision) best = { revision: whole.last, timeMs: whole.timeMs };
  if (moment.kind === 'revision' && best.revision === moment.revision) return best;
  const signers = [...new Set(entries.map(({ keyId = PLAIN }) => keyId))];
  const range = {
    first: best.revision + 1n,
    last: moment.kind === 'time' ? span.to.revision : moment.revision,
  };
  for await (const changes of readJournal(store, lineage, { ...call, ...range, signers, listed: entries })) {
    for (const { revision, receivedMs: timeMs } of changes) {
      if (!reached({ revision, timeMs })) return best;
      best = { revision, timeMs };
    }
  }
  return best;
}

/** A segment's name may have given the plan its time, and only reading it shows that the name was signed. */
async function authenticateEnd(
  store: Archive,
  plan: MomentPlan,
  entries: JournalEntry[],
  call: StoreCall,
): Promise<void> {
  const folder = plan.lineage && journalFolder(plan.lineage);
  const [entry, ...others] = entries.filter(
    (each) =>
      each.keyId &&
      each.last === plan.revision &&
      each.timeMs === plan.timeMs &&
      folderOfEntry(each) === folder,
  );
  if (!entry) return;
  await fetchEntry(store, entry, call).catch(async (error: unknown) => {
    for (const other of [...others, ...(store.mirror ? [{ ...entry, isMirrors: true }] : [])])
      if (await fetchEntry(store, other, call).catch(() => false)) return;
    // One that has been merged away since the listing is `damaged` too, so that the store is listed again.
    throw hasCode(error, 'not-found') ? new ManagerError('damaged', messageOf(error)) : error;
  });
}

/** etcd's auth comes from the base alone, so one that was taken after `untilMs` will not do, even at the same revision. */
function planOf(
  { lineage }: History,
  span: Covered,
  { revision, timeMs }: Point,
  untilMs = Infinity,
): MomentPlan {
  const usable = span.bases.filter(
    (base) => base.revision < revision || (base.revision === revision && base.timeMs <= untilMs),
  );
  const base = usable.pop() ?? span.bases[0];
  const fallbacks = usable.filter(({ auth }) => sameAuth(auth, base.auth)).map(({ name }) => name);
  const next = span.bases[span.bases.indexOf(base) + 1];
  const notes =
    next && !sameAuth(next.auth, base.auth)
      ? [
          `etcd's users, roles or auth switch changed between backups ${base.name} and ${next.name}, and that change is not restored; the first moment that has it is ${describePoint(next)}`,
        ]
      : [];
  return {
    lineage,
    base: base.name,
    ...(base.auth && { auth: { enabled: base.auth.enabled, revision: base.auth.revision } }),
    fallbacks: fallbacks.slice(-FALLBACKS).reverse(),
    revision,
    timeMs,
    exact: true,
    notes,
  };
}
