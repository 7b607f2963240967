import type { JournalFacts } from '../../cluster/journal-facts.js';
import type {
  UndeletePlan,
  UndeleteReply,
  UndeleteRequest,
} from '../../generated/etcdmanager/v1/kubernetes.js';
import { Objects } from '../../kubernetes/objects.js';
import { Registry, type ObjectPlace } from '../../kubernetes/registry.js';
import { describePlace, holdsObjects, resourceName } from '../../kubernetes/resources.js';
import { deletedEarlier, SHORTLY_MS } from '../../kubernetes/undelete/deleted-earlier.js';
import { lastDeletion } from '../../kubernetes/undelete/deletion.js';
import { planUndelete, stillTerminating } from '../../kubernetes/undelete/plan.js';
import { Present } from '../../kubernetes/undelete/present.js';
import { firstOf } from '../../kubernetes/undelete/warnings.js';
import { sleep } from '../../runtime/clock.js';
import { hinting, invalid, ManagerError, refused } from '../../runtime/errors.js';
import { parsePeriod, searchJournal } from '../backups/journal-search.js';
import { withSource, type Asker } from '../backups/key-operation.js';
import { liveClient, type BackupTools } from '../backups/open-target.js';
import type { Requester } from '../backups/replies.js';
import { fingerprintOf, requireConfirmed } from '../plan-fingerprint.js';
import { versionsOf } from './object-history.js';
import { placeOfObject, type Caller } from './open-objects.js';

const NAMED = 1000;
/** They stand in the record. */
const MOST_VOUCHED_BYTES = 4096;
const JOURNAL_GRACE_MS = 30_000;
const JOURNAL_LOOK_MS = 100;
const GIVE_AT = 'give a backup, a time or a revision from before the deletion as --at';

interface UndeleteAsker extends Asker {
  /** Undefined while this daemon writes no journal. */
  journal(): JournalFacts | undefined;
}

/** Sends the plan. Unless that is all, it has the leader begin the operation, and sends how that ended. */
export async function undelete(
  tools: BackupTools,
  asker: UndeleteAsker,
  request: UndeleteRequest,
  caller: Requester<UndeleteReply>,
): Promise<void> {
  const { signal } = caller;
  const { encryptionKeys: vouchedKeys } = request;
  if (vouchedKeys.join().length > MOST_VOUCHED_BYTES)
    throw invalid(`the encryption keys' names are longer than ${MOST_VOUCHED_BYTES} bytes in all`);
  const registry = new Registry(request.etcdPrefix);
  const client = liveClient(tools);
  const liveNow = async (): Promise<Objects> =>
    new Objects({ client, revision: await client.linearizableRevision({ signal }) }, registry, signal);
  // What the journal still lacks would have an earlier deletion pass for the last.
  const before = await liveNow();
  if (!request.target) await untilJournalled(before.view.revision ?? 0n, asker, caller);
  const place = await placeOfObject(tools, request, registry, caller);
  const moment = request.target
    ? { target: request.target, warnings: [] }
    : await momentBeforeDeletion(tools, before, place, caller);

  await withSource(tools, asker, moment.target, caller, async (from, write) => {
    caller.step('planning');
    const { target, description, notes } = from.resolved;
    const states = { then: new Objects(from, registry, signal), live: await liveNow(), moment: description };
    const { first, groups, existing, remade, conflicts, warnings } = await planUndelete(states, {
      place,
      vouchedKeys,
    });
    const created = groups.flat().map(({ label }) => label);
    const label = `${first.label} from ${description}`;
    const subject = [target, registry.keyOf(place), created, conflicts, warnings];
    const proposal = {
      summary: `undelete ${label}, creating ${created.length}`,
      steps: [],
      warnings,
      subject,
    };
    const plan: UndeletePlan = {
      object: first.label,
      from: from.resolved,
      created: firstOf(created, NAMED),
      existing: firstOf(
        existing.map(({ label }) => label),
        NAMED,
      ),
      remade: {},
      conflicts: firstOf(conflicts, NAMED),
      warnings: [...notes, ...moment.warnings, ...warnings],
      fingerprint: fingerprintOf({ record: asker.node.member.record }, proposal),
    };
    for (const name of remade.map(({ folder }) => resourceName(folder)))
      plan.remade[name] = (plan.remade[name] ?? 0) + 1;
    requireConfirmed(request.fingerprint, plan.fingerprint, proposal);
    await caller.send({ plan });
    if (request.dryRun || created.length === 0) return;
    const wish = { root: registry.prefix, key: registry.keyOf(place), vouchedKeys };
    const written = await write({ prefixes: [], undelete: wish, label });
    if (written) await caller.send({ outcome: { ...written, conflicts: written.conflicts } });
  });
}

async function untilJournalled(revision: bigint, asker: UndeleteAsker, caller: Caller): Promise<void> {
  const { clock } = asker;
  caller.step('waiting for the journal');
  const startMs = clock.monotonicMs();
  for (let facts; (facts = asker.journal()) && (facts.restorable?.to.revision ?? 0n) < revision;) {
    caller.signal.throwIfAborted();
    if (clock.monotonicMs() - startMs > 2 * facts.intervalMs + JOURNAL_GRACE_MS) {
      throw new ManagerError(
        'failed',
        'the journal lacks the latest writes, so the last deletion cannot be found',
        {
          hint: `\`etcd-manager-ctl status\` says why. Or ${GIVE_AT}`,
        },
      );
    }
    await sleep(clock, JOURNAL_LOOK_MS, caller.signal);
  }
}

async function momentBeforeDeletion(
  tools: BackupTools,
  live: Objects,
  place: ObjectPlace,
  caller: Caller,
): Promise<{ target: string; warnings: string[] }> {
  const label = describePlace(place);
  const present = await new Present(live).get(place);
  if (present?.isTerminating) throw stillTerminating(label);
  const gaps: string[] = [];
  const versions = versionsOf(tools, live.registry.keyOf(place), parsePeriod({}), gaps, caller);
  const deletion = await lastDeletion(versions).catch(hinting('not-found', GIVE_AT));
  // It was written after that deletion and is gone again, so the journal has missed a later one.
  if (!deletion || (deletion.isSuperseded && !present)) {
    const state = present
      ? `${label} exists, and the journal holds no deletion of it`
      : `the journal does not hold the deletion of ${label}`;
    throw new ManagerError('not-found', [state, ...gaps].join('; '), {
      hint:
        present && holdsObjects(place)
          ? `to bring back what is missing from it, ${GIVE_AT}`
          : `check the name and -n. If it was deleted before the journal begins, ${GIVE_AT}`,
    });
  }
  if (deletion.isHidden && holdsObjects(place)) {
    throw refused(
      `${label} is encrypted, so nothing shows when its deletion was asked for`,
      `\`etcd-manager-ctl k8s history\` shows when it was written; ${GIVE_AT}`,
    );
  }
  const hidden = `${label} is encrypted, so nothing shows whether it had finalizers. If so, it comes back terminating; give an earlier --at then`;
  const { revision, timeMs } = deletion.asked;
  const shortlyBefore = searchJournal(
    tools.store,
    { sinceMs: timeMs - SHORTLY_MS, untilMs: timeMs },
    [],
    caller,
  );
  return {
    target: String(revision - 1n),
    warnings: [
      ...(holdsObjects(place)
        ? await deletedEarlier(shortlyBefore, live.registry, place, revision - 1n)
        : []),
      ...(deletion.isHidden ? [hidden] : []),
      ...gaps.map((gap) => `not searched for a deletion: ${gap}`),
    ],
  };
}
