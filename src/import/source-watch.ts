import { maxRevision } from '../cluster/revision.js';
import { authMarkOf, marksDiffer } from './source-auth.js';
import type { Source } from './source.js';
import { firstClientWrite } from './writes.js';
import { mayFollowAgain } from '../cluster/operations/import/former-source.js';
import { importIn, type FormerSource, type SourceSighting } from '../cluster/operations/import/state.js';
import type { ClusterRecord } from '../cluster/record.js';
import type { EtcdClient } from '../etcd/client.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { explain, hasCode } from '../runtime/errors.js';

const LOOK_MS = 2000;
/** A source that does not answer has most likely been shut down. */
const LONGEST_PAUSE_MS = 30_000;
/** Asking for the state of auth adds an entry to the source's log. */
const AUTH_EVERY_MS = 10_000;

export interface SourceWatchParts {
  clock: Clock;
  record: () => ClusterRecord | undefined;
  /** Whether this daemon has `--import-from`. */
  hasFlag: boolean;
  withSource: <T>(former: FormerSource, work: (source: Source) => Promise<T>) => Promise<T>;
  copy: () => EtcdClient;
  onChange: () => void;
}

/** Looks for writes to a source that an import has left unfrozen. */
export class SourceWatch {
  sighting: SourceSighting | undefined;
  #authSeenMs = -Infinity;

  constructor(private readonly parts: SourceWatchParts) {}

  async run(signal: AbortSignal): Promise<void> {
    const { clock, onChange } = this.parts;
    for (let pauseMs = LOOK_MS; !signal.aborted; await sleep(clock, pauseMs, signal)) {
      const before = this.sighting;
      try {
        this.sighting = await this.#look(signal);
        pauseMs = LOOK_MS;
      } catch (error) {
        const problem = hasCode(error, 'unavailable') ? undefined : explain(error);
        this.sighting &&= { ...this.sighting, problem };
        pauseMs = Math.min(LONGEST_PAUSE_MS, pauseMs * 1.2);
      }
      if (this.sighting?.write !== before?.write || this.sighting?.copy !== before?.copy) onChange();
    }
  }

  async #look(signal: AbortSignal): Promise<SourceSighting | undefined> {
    const { clock, hasFlag, withSource, copy } = this.parts;
    const record = this.parts.record();
    const former = record?.formerSource;
    if (!former || importIn(record) || (former.unattended && !hasFlag)) return undefined;
    const { id, prefix, authMarks } = former;
    const seen = this.sighting?.id === id ? this.sighting : { id, checkedRevision: former.checkedRevision };
    this.sighting = seen;
    if (former.write) {
      if (!mayFollowAgain(former, record.token)) return undefined;
      return { ...seen, copy: (await checkCopy(copy(), former, signal)).copy };
    }
    if (seen.write) return seen;
    const after = maxRevision(seen.checkedRevision, former.checkedRevision);
    const look = async (client: EtcdClient, last: bigint): Promise<SourceSighting> => {
      const revision = await firstClientWrite(client, { after, last, prefix }, signal);
      if (revision)
        return { id, checkedRevision: after, write: `it took writes from revision ${revision} on` };
      if (authMarks && clock.monotonicMs() - this.#authSeenMs >= AUTH_EVERY_MS) {
        if (marksDiffer(await authMarkOf(client, signal), authMarks.source))
          return { id, checkedRevision: after, write: 'its users, roles or auth switch differ' };
        this.#authSeenMs = clock.monotonicMs();
      }
      return { id, checkedRevision: maxRevision(last, after) };
    };
    return withSource(former, (source) => source.use(look, signal));
  }
}

/** Whether a client has changed anything in the copy since it opened. */
export async function checkCopy(
  client: EtcdClient,
  { openedRevision: after, authMarks }: FormerSource,
  signal: AbortSignal,
): Promise<{ copy: 'used' | 'unused'; revision: string }> {
  const last = await client.linearizableRevision({ signal });
  const isUnused =
    (await firstClientWrite(client, { after, last }, signal)) === undefined &&
    (await authMarkOf(client, signal)) === authMarks?.copy;
  return { copy: isUnused ? 'unused' : 'used', revision: String(last) };
}
