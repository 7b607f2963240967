import type { Archive } from '../archive/archive.js';
import { listBackupNames, newestBackup } from '../archive/catalog.js';
import type { Proof } from '../archive/drill.js';
import { surveyBackups } from '../archive/survey.js';
import { WrongData } from '../archive/verdicts.js';
import type { MirrorFacts } from '../cluster/mirror-facts.js';
import { sleep } from '../runtime/clock.js';
import { explain } from '../runtime/errors.js';
import { MirrorKeeper, type MirrorOptions } from './mirror-keeper.js';

/** A drill often follows a backup at once, and that is still being copied. */
const COPY_WAIT_MS = 60_000;
const COPY_LOOK_MS = 100;

/** Starts and ends a keeper as the backup duty comes and goes, and proves what the mirror holds. */
export class MirrorDuty {
  keeper: MirrorKeeper | undefined;
  #drilled: Pick<MirrorFacts, 'lastProven' | 'drillError'> = {};

  constructor(private readonly options: MirrorOptions) {}

  /** Takes the signal that ends the duty, or undefined once that has ended. */
  follow(tenure: AbortSignal | undefined): void {
    this.keeper = tenure && new MirrorKeeper(this.options);
    if (!tenure) return;
    void this.keeper?.run(tenure);
    const before = this.#drilled;
    // Another daemon may have run the last drill. The keeper reports a mirror that cannot be read.
    surveyBackups(this.options.mirror, { signal: tenure }).then(
      ({ lastProven }) => this.#drilled === before && (this.#drilled = { lastProven }),
      () => {},
    );
  }

  facts(): MirrorFacts | undefined {
    return this.keeper && { ...this.keeper.facts(), ...this.#drilled };
  }

  /** Proves the mirror's copy of that backup, or its newest if `orNewest` and it has none yet. It fails only if aborted. */
  async drill(
    { name, orNewest, signal }: { name: string; orNewest: boolean; signal: AbortSignal | undefined },
    prove: (mirror: Archive, name: string) => Promise<Proof>,
  ): Promise<Proof['mirror']> {
    const { keeper } = this;
    const { mirror, clock, log } = this.options;
    if (!keeper) return undefined;
    const untilMs = clock.monotonicMs() + COPY_WAIT_MS;
    while (!keeper.hasNewestBackup && !keeper.facts().lastError && clock.monotonicMs() < untilMs) {
      await sleep(clock, COPY_LOOK_MS, signal);
      signal?.throwIfAborted();
    }
    // An outage has a warning of its own, which ends when the outage does.
    const { lastError } = keeper.facts();
    if (lastError) return { error: lastError };
    try {
      const isCopied = (await listBackupNames(mirror, { signal })).includes(name);
      const chosen = isCopied ? name : orNewest && (await newestBackup(mirror, undefined, { signal }))?.name;
      if (!chosen) return { error: `it does not have backup ${name} yet` };
      const { atMs } = await prove(mirror, chosen);
      this.#drilled = { lastProven: { name: chosen, atMs } };
      log.info(`a drill restored backup ${chosen} from the mirror`);
      return {};
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof WrongData) return { error: explain(error) };
      this.#drilled = { ...this.#drilled, drillError: explain(error) };
      log.error(`the restore drill from the mirror failed: ${explain(error)}`);
      // A copy that is damaged is made again.
      keeper.compareAgain();
      return { error: explain(error) };
    }
  }
}
