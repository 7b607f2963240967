// What `restore --prefix` and `k8s undelete` share: the operation in the record that puts keys back.
import type * as z from 'zod';
import {
  prefixDetailsSchema,
  RESTORE_PREFIX,
  WRITE_KEYS,
  type PrefixWish,
} from '../../cluster/operations/restore-prefix/kind.js';
import { requireRoomFor } from '../../cluster/operations/table.js';
import type { ClusterNode } from '../../node/cluster-node.js';
import { sleep, type Clock } from '../../runtime/clock.js';
import { invalid, ManagerError } from '../../runtime/errors.js';
import { findTarget, withTarget, type BackupTools, type OpenTarget } from './open-target.js';
import type { Requester } from './replies.js';
import { parseTarget } from './target.js';

const LOOK_MS = 50;

export interface Asker {
  node: Pick<ClusterNode, 'askLeader' | 'member'>;
  /** This daemon's name. */
  writer: string;
  by: string;
  clock: Clock;
}

export type Written = z.infer<typeof WRITE_KEYS.result>;

/** Has the leader begin the operation, and waits for its end. Undefined if the caller left first. */
type Write = (
  wish: Omit<PrefixWish, 'target' | 'backups' | 'writer'>,
) => Promise<z.infer<typeof prefixDetailsSchema> | undefined>;

interface Loan {
  from: OpenTarget;
  isInUse?: boolean;
  /** With all that the job knows, which is more than the record takes. */
  written?: Written;
}

/** The target that a request has open, so that the job need not open it again if it runs here. Requests take turns. */
const loans = new WeakMap<BackupTools['store'], Loan>();

/** Opens the target for a request, which plans with it and may then write. */
export async function withSource(
  tools: BackupTools,
  { node, writer, by, clock }: Asker,
  target: string,
  caller: Omit<Requester<never>, 'send'>,
  use: (from: OpenTarget, write: Write) => Promise<void>,
): Promise<void> {
  if (parseTarget(target).kind === 'live') {
    throw invalid(
      'the running cluster cannot be restored from itself',
      'name a backup, a revision or a time',
    );
  }
  requireRoomFor(RESTORE_PREFIX, { record: node.member.record, daemons: [] });
  const backups: string[] = [];
  const pin = (...names: string[]): void => {
    backups.push(...names);
    tools.pin?.(...names);
  };
  await withTarget(await findTarget({ ...tools, pin }, target, caller), (from) =>
    use(from, async (wish) => {
      const loan: Loan = { from };
      loans.set(tools.store, loan);
      try {
        const request: PrefixWish = { ...wish, target: from.resolved.target, backups, writer };
        const id = await node.askLeader({ kind: RESTORE_PREFIX.kind, request, by });
        const writing = wish.undelete ? 'creating objects, and checking that they stay' : 'writing keys';
        // The operation goes on without a caller that leaves.
        for (; !caller.signal.aborted || loan.isInUse; await sleep(clock, LOOK_MS)) {
          caller.step(loan.isInUse || loan.written ? writing : 'taking a backup first');
          const outcome = node.member.record?.outcomes.find((each) => each.id === id);
          if (!outcome) continue;
          if (outcome.result !== 'done')
            throw new ManagerError('failed', outcome.message, { hint: outcome.advice[0] });
          return { ...loan.written, ...prefixDetailsSchema.parse(outcome.details) };
        }
        return undefined;
      } finally {
        loans.delete(tools.store);
      }
    }),
  );
}

/** Opens the target for the operation's job. */
export async function writeFrom(
  tools: BackupTools,
  target: string,
  signal: AbortSignal,
  write: (from: OpenTarget) => Promise<Written>,
): Promise<Written> {
  const loan = loans.get(tools.store);
  if (loan?.from.resolved.target !== target) {
    const open = await findTarget(tools, target, { signal, step: () => () => {} });
    return WRITE_KEYS.result.parse(await withTarget(open, write));
  }
  loan.isInUse = true;
  loan.written = await write(loan.from).finally(() => (loan.isInUse = false));
  return WRITE_KEYS.result.parse(loan.written);
}
