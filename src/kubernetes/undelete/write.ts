import { listOf } from '../../cluster/phrases.js';
import type { EtcdClient } from '../../etcd/client.js';
import { sleep, systemClock, type Clock } from '../../runtime/clock.js';
import { invalid } from '../../runtime/errors.js';
import { copyGroups, type PrefixCopy } from '../../snapshot/copy-prefix.js';
import type { KeyView } from '../../snapshot/keys.js';
import { Objects } from '../objects.js';
import { Registry } from '../registry.js';
import { CRDS, SERVICES } from '../resources.js';
import type { Candidate } from './candidate.js';
import { planUndelete } from './plan.js';
import { addressesOf, Present } from './present.js';
import { firstOf, type Named } from './warnings.js';

/** The garbage collector acts within a second, and the namespace controller after five. */
const SETTLE_MS = 10_000;
/** Until kube-apiserver serves a CRD's objects, the garbage collector takes them for gone and deletes what they own. */
const SERVE_CRD_MS = 2000;
/** These stand in the record. */
const NAMED = 20;

/** Creates what a deletion took, and checks that it stays. It is safe to repeat. */
export async function writeUndeleted(
  from: KeyView,
  client: EtcdClient,
  { root, key, vouchedKeys }: { root: string; key: string; vouchedKeys: string[] },
  { signal, clock = systemClock }: { signal: AbortSignal; clock?: Clock },
): Promise<PrefixCopy & { conflicts: Named; undone: Named }> {
  const registry = new Registry(root);
  const place = registry.placeOf(key);
  if (!place) throw invalid(`${JSON.stringify(key)} is not the key of an object`);
  const liveNow = async (): Promise<Objects> =>
    new Objects({ client, revision: await client.linearizableRevision({ signal }) }, registry, signal);

  // Planned afresh, since an address may have been taken while the safety backup ran.
  const states = { then: new Objects(from, registry, signal), live: await liveNow(), moment: 'the target' };
  const { groups, existing, conflicts } = await planUndelete(states, { place, vouchedKeys });
  const written = new Set<string>();
  const write = (part: Candidate[][]): Promise<PrefixCopy> => {
    const keys = part.map((group) => group.map((each) => Buffer.from(registry.keyOf(each))));
    return copyGroups(from, client, keys, {
      onlyMissing: true,
      signal,
      onWrite: (key) => written.add(key.toString()),
    });
  };
  const afterCrds = groups.findLastIndex((group) => group.some(({ folder }) => folder === CRDS)) + 1;
  if ((await write(groups.slice(0, afterCrds))).created > 0) await sleep(clock, SERVE_CRD_MS, signal);
  await write(groups.slice(afterCrds));

  await sleep(clock, SETTLE_MS, signal);
  const present = new Present(await liveNow());
  const undone: string[] = [];
  for (const candidate of groups.flat()) {
    signal.throwIfAborted();
    const fate = await fateOf(candidate, written.has(registry.keyOf(candidate)), present);
    if (fate) undone.push(`${candidate.label} ${fate}`);
  }
  const counts = { created: written.size, overwritten: 0, unchanged: existing.length, liveOnly: 0 };
  const newer = groups.flat().length - written.size;
  return { ...counts, newer, conflicts: firstOf(conflicts, NAMED), undone: firstOf(undone, NAMED) };
}

/** Undefined if it stands as it should. */
async function fateOf(
  candidate: Candidate,
  wasWritten: boolean,
  present: Present,
): Promise<string | undefined> {
  if (!wasWritten) return 'was not written, since another of that name came first';
  const found = await present.get(candidate);
  if (!found) return 'has been deleted again';
  if (found.isTerminating) return 'is being deleted again';
  if (found.uid && candidate.uid && found.uid !== candidate.uid) return 'has been replaced by another';
  if (candidate.folder !== SERVICES) return undefined;
  const holders = await present.addressHolders();
  for (const address of addressesOf(found.spec)) {
    const others = holders.get(address)?.filter((label) => label !== candidate.label) ?? [];
    if (others.length > 0) return `shares its ${address} with ${listOf(others)}`;
  }
  return undefined;
}
