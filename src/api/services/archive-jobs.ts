import type { MethodDefinition } from '@grpc/grpc-js';
import type { Progress } from '../../generated/etcdmanager/v1/backup.js';
import { sleep } from '../../runtime/clock.js';
import { untilStalled } from '../../runtime/deadline.js';
import type { Asker } from '../backups/key-operation.js';
import type { BackupTools } from '../backups/open-target.js';
import { repliesOf, type Requester } from '../backups/replies.js';
import type { RequestRouter } from '../request-router.js';
import { Turns } from './turns.js';

/** The duty passes on within a few seconds of a change of leader. */
export const DUTY_WAIT_MS = 10_000;
const DUTY_POLL_MS = 250;

type Job<Request, Reply> = (request: Request, caller: Requester<NoInfer<Reply>>, by: string) => Promise<void>;
type WithProgress = { progress?: Progress | undefined };

/** Serves the admins' calls that work on backups and the journal, and stream their progress. */
export class ArchiveJobs {
  readonly #turns: Turns;

  constructor(private readonly router: RequestRouter) {
    this.#turns = new Turns(router.context.clock);
  }

  serve<Request, Reply extends WithProgress>(
    method: MethodDefinition<Request, Reply>,
    job: Job<Request, Reply>,
  ): void {
    this.router.server.stream(method, 'admin', (request, signal, { name }) =>
      repliesOf<Reply>(signal, (caller) => job(request, this.#turns.givingWay(caller), name)),
    );
  }

  /** Passes the call to the daemon with the backup duty. If none has it after the wait, the job runs here. */
  serveOnDuty<Request extends { local: boolean }, Reply extends WithProgress>(
    method: MethodDefinition<Request, Reply>,
    waitMs: number,
    job: Job<Request, Reply>,
  ): void {
    const { router } = this;
    router.server.stream(method, 'admin', async function* (request, signal, { name: by }) {
      const other = request.local ? undefined : await otherBackupDaemon(router, waitMs, signal);
      if (!other) {
        yield* repliesOf<Reply>(signal, (caller) => job(request, caller, by));
        return;
      }
      const channel = router.daemon().mesh.channelTo(other);
      yield* untilStalled(
        (signal) => channel.stream(method, { ...request, local: true }, { signal, onBehalfOf: by }),
        { what: `${other}'s answer`, signal },
      );
    });
  }

  /** For a call that puts keys back. Retention spares the backups that it reads. */
  serveWriting<Request extends { local: boolean }, Reply extends WithProgress>(
    method: MethodDefinition<Request, Reply>,
    job: (
      tools: BackupTools,
      asker: Asker,
      request: Request,
      caller: Requester<NoInfer<Reply>>,
    ) => Promise<void>,
  ): void {
    const { router } = this;
    this.serveOnDuty(method, DUTY_WAIT_MS, (request, caller, by) => {
      router.requireOwnRule();
      const { node, self, duty } = router.daemon();
      const asker = { node, writer: self.name, by, clock: router.context.clock };
      return this.inTurn(caller, (tools) =>
        duty.runner.withPins((pin) => job({ ...tools, pin }, asker, request, caller)),
      );
    });
  }

  /** Copies of the database share a volume with the member, so callers take turns. */
  inTurn(caller: Omit<Requester<never>, 'send'>, work: (tools: BackupTools) => Promise<void>): Promise<void> {
    return this.#turns.take(caller, () => work(this.router.daemon().tools));
  }
}

async function otherBackupDaemon(
  router: RequestRouter,
  waitMs: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { clock } = router.context;
  const { duty, self } = router.daemon();
  const deadlineMs = clock.monotonicMs() + waitMs;
  // Without a leader the duty runs out with time alone, which the runner may not have noticed yet.
  duty.review();
  while (!duty.runner.facts()) {
    const name = duty.appointed() ?? (await router.status({ local: true })).backups?.archivist;
    if (name && name !== self.name) return name;
    if (signal.aborted || clock.monotonicMs() >= deadlineMs) break;
    await sleep(clock, DUTY_POLL_MS, signal);
  }
  return undefined;
}
