import { createHash } from 'node:crypto';

export interface PlannedFault {
  kind: string;
  /** Whom it hits, among the hosts that this kind may hit. */
  role: 'leader' | 'etcd-leader' | 'voter' | 'any';
  /** From 0 to 1, for every choice that depends on the cluster's state. */
  chance: number;
  startMs: number;
  holdMs: number;
}

/** At most one operation, and faults that overlap it and each other. The cluster must be healthy after each round. */
export interface Round {
  operation?: { kind: string; chance: number };
  faults: PlannedFault[];
}

export interface ScheduleOptions {
  seed: number;
  faults: number;
  longestHoldMs: number;
  faultKinds: string[];
  operationKinds: string[];
}

const ROLES = ['leader', 'leader', 'etcd-leader', 'voter', 'voter', 'any'] as const;
const MOST_FAULTS_AT_ONCE = 5;
const SHARE_WITH_OPERATION = 0.6;

export const pick = <T>(items: readonly T[], chance: number): T => items[Math.floor(chance * items.length)];

/** The seed fixes the schedule. How real processes interleave with it differs from run to run. */
export function scheduleOf({
  seed,
  faults,
  longestHoldMs,
  faultKinds,
  operationKinds,
}: ScheduleOptions): Round[] {
  let draws = 0;
  const next = () => createHash('sha256').update(`${seed} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
  // Dealt like cards, so that even a short run has nearly every kind.
  const dealer =
    (kinds: string[], deck: string[] = []) =>
    () => {
      if (deck.length === 0) deck.push(...kinds);
      return deck.splice(Math.floor(next() * deck.length), 1)[0];
    };
  const [nextFault, nextOperation] = [dealer(faultKinds), dealer(operationKinds)];
  const rounds: Round[] = [];
  for (let left = faults; left > 0; left -= rounds.at(-1).faults.length) {
    const operates = operationKinds.length > 0 && next() < SHARE_WITH_OPERATION;
    rounds.push({
      operation: operates ? { kind: nextOperation(), chance: next() } : undefined,
      faults: Array.from({ length: 1 + Math.floor(next() * MOST_FAULTS_AT_ONCE) }, () => ({
        kind: nextFault(),
        role: pick(ROLES, next()),
        chance: next(),
        startMs: Math.round(next() * 3000),
        // Most end about when an election would; a few outlast every lease and call.
        holdMs: Math.round(300 + next() ** 3 * longestHoldMs),
      })).slice(0, left),
    });
  }
  return rounds;
}
