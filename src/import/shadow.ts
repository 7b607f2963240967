import type { Cutover } from '../cluster/operations/import/state.js';
import { COMPACTED } from '../etcd/hash.js';
import { sleep, systemClock as clock } from '../runtime/clock.js';
import { explain, hasCode, ignoring } from '../runtime/errors.js';
import { finishFollowing } from './cut-over.js';
import { Replicator, type FollowOptions } from './replicator.js';
import { freezeSource } from './freeze.js';
import { authMarkOf, verifyAuth } from './source-auth.js';
import { verifyAt, verifyBulk, type Verified } from './verify.js';

const LOOK_MS = 50;
/** Often enough that the cut-over has little left to compare, and that no compaction comes in between. */
const VERIFY_EVERY_MS = 30_000;

export interface ShadowOptions extends FollowOptions {
  /** The cut-over that the record asks for now. */
  cutover: () => Cutover | undefined;
  /** False once the target's client has been replaced. */
  isCurrent: () => boolean;
  onState: (state: Record<string, string>) => void;
  signal: AbortSignal;
}

/** Follows, verifies and tries one cut-over. It returns when a new replicator is needed, and fails with `conflict` for a new copy. */
export async function shadowSource(options: ShadowOptions): Promise<void> {
  const replicator = await Replicator.start(options, options.signal);
  const ending = new AbortController();
  const signal = AbortSignal.any([options.signal, ending.signal]);
  let verified: Verified | undefined;
  let cutover: Cutover | undefined;
  let ended: Record<string, string> = {};

  async function work(): Promise<void> {
    await compareAuth(options, signal);
    verified = await verifyBulk(replicator, signal);
    for (let dueMs = clock.monotonicMs() + VERIFY_EVERY_MS; !(cutover = options.cutover());) {
      await sleep(clock, LOOK_MS, signal);
      signal.throwIfAborted();
      if (clock.monotonicMs() < dueMs) continue;
      const verifying = verifyAt(options, await replicator.caughtUp(signal), verified, signal);
      verified = (await verifying.catch(ignoring(COMPACTED, 'unavailable'))) ?? verified;
      await compareAuth(options, signal).catch(ignoring('unavailable'));
      dueMs = clock.monotonicMs() + VERIFY_EVERY_MS;
    }
    ended = { cutover: cutover.id, ...(await cutOver(replicator, cutover, verified, signal)) };
  }

  async function watch(): Promise<void> {
    while (!signal.aborted && options.isCurrent() && (!cutover || cutover.id === options.cutover()?.id)) {
      const { lagRevisions, lastError = '' } = replicator.progress();
      options.onState({
        lag: String(lagRevisions),
        verified: String(verified?.revision ?? ''),
        error: lastError,
        ...ended,
      });
      await sleep(clock, LOOK_MS, signal);
    }
  }

  const working = work();
  try {
    // After a cut-over the leases stay alive until the leader has acted on its result.
    const watching = watch();
    await Promise.race([watching, working.then(() => watching)]);
  } finally {
    ending.abort();
    await Promise.allSettled([working, replicator.stop()]);
  }
}

async function cutOver(
  replicator: Replicator,
  { freeze, quietMs, deadlineMs = Infinity }: Cutover,
  verified: Verified | undefined,
  signal: AbortSignal,
): Promise<Record<string, string>> {
  // A daemon that was paused must not freeze a source that the leader has since let go.
  if (clock.wallMs() > deadlineMs) return { refused: 'its deadline has passed' };
  try {
    const { source, target } = replicator.options;
    if (freeze) {
      // A copy that must be loaded again is no reason to stop the source's writes.
      await compareAuth(replicator.options, signal);
      await freezeSource(source, signal);
    }
    const { revision } = await finishFollowing(replicator, { verified, quietMs, signal });
    const sourceAuth = await source.use((client) => authMarkOf(client, signal), signal);
    await compareAuth(replicator.options, signal);
    return { lastRevision: String(revision), sourceAuth, copyAuth: await authMarkOf(target, signal) };
  } catch (error) {
    if (!hasCode(error, 'refused')) throw error;
    return { refused: explain(error) };
  }
}

function compareAuth({ source, target }: FollowOptions, signal: AbortSignal): Promise<void> {
  return source.use((client) => verifyAuth(client, target, signal), signal);
}
