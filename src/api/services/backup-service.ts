import type { MethodDefinition } from '@grpc/grpc-js';
import type { BackupRunner } from '../../node/backup-runner.js';
import { infoOf, listBackups } from '../backups/list.js';
import type { BackupTools } from '../backups/open-target.js';
import { repliesOf, type Requester } from '../backups/replies.js';
import { verify } from '../backups/verify.js';
import { untilStalled } from '../../runtime/stall.js';
import { BackupServiceService as BACKUP, type Progress } from '../../generated/etcdmanager/v1/backup.js';
import { sleep } from '../../runtime/clock.js';
import { Serial } from '../../runtime/serial.js';
import { readSpec } from '../../store/control-files.js';
import type { RequestRouter } from '../request-router.js';

/** The duty passes on within a few seconds of a change of leader. */
const DUTY_WAIT_MS = 10_000;
const DUTY_POLL_MS = 250;

type Job<Request, Reply> = (request: Request, caller: Requester<NoInfer<Reply>>, by: string) => Promise<void>;
type WithProgress = { progress?: Progress | undefined };

export function serveBackupService(router: RequestRouter): void {
  const { server, context } = router;
  const { store } = context;
  const runner = (): BackupRunner => router.daemon().duty.runner;
  const tools = (): BackupTools => router.daemon().tools;
  const serve = <Request, Reply extends WithProgress>(
    method: MethodDefinition<Request, Reply>,
    job: Job<Request, Reply>,
  ): void =>
    server.stream(method, 'admin', (request, signal, { name }) =>
      repliesOf<Reply>(signal, (caller) => job(request, caller, name)),
    );
  // Copies of the database share a volume with the member, so callers take turns.
  const turns = new Serial();
  const inTurn = (
    caller: Pick<Requester<never>, 'step' | 'signal'>,
    work: () => Promise<void>,
  ): Promise<void> => {
    caller.step('waiting for its turn');
    return turns.run(() => (caller.signal.aborted ? Promise.resolve() : work()));
  };

  server.unary(BACKUP.listBackups, 'admin', () => listBackups(store));
  serve(BACKUP.downloadBackup, async (request, caller) => {
    const { download } = await import('../backups/download.js');
    await download({ store, withTools: (work) => inTurn(caller, () => work(tools())) }, request, caller);
  });
  server.receive(BACKUP.uploadBackup, 'admin', async (parts, signal, { name: by }) => {
    const { receiveBackup } = await import('../backups/receive.js');
    const spec = await readSpec(store).catch(() => undefined);
    const backup = await receiveBackup(parts, { ...tools(), spec, signal });
    router.noteChange(`store an uploaded snapshot as backup ${backup.name}`, by);
    return infoOf(backup);
  });
  serve(BACKUP.getKeyLog, async (request, caller) =>
    (await import('../backups/key-log.js')).keyLog(context, request, caller),
  );
  serve(BACKUP.getKey, async (request, caller) => {
    const { getKeyAt } = await import('../backups/look-inside.js');
    await inTurn(caller, () => getKeyAt(tools(), request, caller));
  });
  serve(BACKUP.diffKeys, async (request, caller) => {
    const { diffKeys } = await import('../backups/look-inside.js');
    await inTurn(caller, () => diffKeys(tools(), request, caller));
  });

  serveOnDuty(router, BACKUP.createBackup, DUTY_WAIT_MS, async (_request, caller) => {
    const options = { onProgress: caller.step('taking a backup'), signal: caller.signal };
    await caller.send({ backup: infoOf(await runner().backUpNow({ kind: 'requested' }, options)) });
  });
  // Any daemon can drill, but only the one with the duty replays the journal and shows the result in status.
  serveOnDuty(router, BACKUP.verifyBackup, 0, (request, caller, by) =>
    verify({ store, drill: (name, options) => runner().drillNow(name, { ...options, by }) }, request, caller),
  );
  serveOnDuty(router, BACKUP.restorePrefix, DUTY_WAIT_MS, async (request, caller, by) => {
    const { restorePrefix } = await import('../backups/restore-prefix.js');
    router.requireOwnRule();
    const { node, self } = router.daemon();
    const asker = { node, writer: self.name, by, clock: context.clock };
    await inTurn(caller, () =>
      runner().withPins((pin) => restorePrefix({ ...tools(), pin }, asker, request, caller)),
    );
  });
}

/** Passes the call to the daemon with the backup duty. If none has it after the wait, the job runs here. */
function serveOnDuty<Request extends { local: boolean }, Reply extends WithProgress>(
  router: RequestRouter,
  method: MethodDefinition<Request, Reply>,
  waitMs: number,
  job: Job<Request, Reply>,
): void {
  router.server.stream(method, 'admin', async function* (request, signal, { name: by }) {
    const other = request.local ? undefined : await otherBackupDaemon(router, waitMs, signal);
    if (!other) {
      yield* repliesOf<Reply>(signal, (caller) => job(request, caller, by));
      return;
    }
    const channel = router.daemon().mesh.channelTo(other);
    yield* untilStalled(
      (signal) => channel.stream(method, { ...request, local: true }, { signal, onBehalfOf: by }),
      {
        what: `${other}'s answer`,
        signal,
      },
    );
  });
}

async function otherBackupDaemon(
  router: RequestRouter,
  waitMs: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { clock } = router.context;
  const { duty, self } = router.daemon();
  const deadlineMs = clock.monotonicMs() + waitMs;
  while (!duty.runner.facts()) {
    const name = duty.appointed() ?? (await router.status({ local: true })).backups?.archivist;
    if (name && name !== self.name) return name;
    if (signal.aborted || clock.monotonicMs() >= deadlineMs) break;
    await sleep(clock, DUTY_POLL_MS, signal);
  }
  return undefined;
}
