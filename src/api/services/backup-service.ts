import type { MethodDefinition } from '@grpc/grpc-js';
import type { BackupRunner } from '../../node/backup-runner.js';
import { BEFORE_RESTORE } from '../../archive/descriptions.js';
import { infoOf, listBackups } from '../backups/list.js';
import type { BackupTools } from '../backups/open-target.js';
import { repliesOf, type Requester } from '../backups/replies.js';
import { verify } from '../backups/verify.js';
import { untilStalled } from '../../runtime/stall.js';
import { describeRestore } from '../../cluster/operations/restore/state.js';
import { BackupServiceService as BACKUP, type Progress } from '../../generated/etcdmanager/v1/backup.js';
import { sleep } from '../../runtime/clock.js';
import { ManagerError } from '../../runtime/errors.js';
import { Serial } from '../../runtime/serial.js';
import { readSpec } from '../../store/control-files.js';
import type { RequestRouter } from '../request-router.js';

/** The duty passes on within a few seconds of a change of leader. */
const DUTY_WAIT_MS = 10_000;
const DUTY_POLL_MS = 250;

type Job<Request, Reply> = (request: Request, caller: Requester<NoInfer<Reply>>) => Promise<void>;
type WithProgress = { progress?: Progress | undefined };

export function serveBackupService(router: RequestRouter): void {
  const { server, context } = router;
  const { store } = context;
  const runner = (): BackupRunner => router.daemon().duty.runner;
  const serve = <Request, Reply extends WithProgress>(
    method: MethodDefinition<Request, Reply>,
    job: Job<Request, Reply>,
  ): void =>
    server.stream(method, 'admin', (request, signal) =>
      repliesOf<Reply>(signal, (caller) => job(request, caller)),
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
    await download(
      { store, withTools: (work) => inTurn(caller, () => work(toolsOf(router))) },
      request,
      caller,
    );
  });
  server.receive(BACKUP.uploadBackup, 'admin', async (parts, signal) => {
    const { receiveBackup } = await import('../backups/receive.js');
    const spec = await readSpec(store).catch(() => undefined);
    return infoOf(await receiveBackup(parts, { ...toolsOf(router), spec, signal }));
  });
  serve(BACKUP.getKeyLog, async (request, caller) =>
    (await import('../backups/key-log.js')).keyLog(context, request, caller),
  );
  serve(BACKUP.getKey, async (request, caller) => {
    const { getKeyAt } = await import('../backups/look-inside.js');
    await inTurn(caller, () => getKeyAt(toolsOf(router), request, caller));
  });
  serve(BACKUP.diffKeys, async (request, caller) => {
    const { diffKeys } = await import('../backups/look-inside.js');
    await inTurn(caller, () => diffKeys(toolsOf(router), request, caller));
  });

  serveOnDuty(router, BACKUP.createBackup, DUTY_WAIT_MS, async (_request, caller) => {
    const options = { onProgress: caller.step('taking a backup'), signal: caller.signal };
    await caller.send({ backup: infoOf(await runner().backUpNow({ kind: 'requested' }, options)) });
  });
  // Any daemon can drill, but only the one with the duty replays the journal and shows the result in status.
  serveOnDuty(router, BACKUP.verifyBackup, 0, (request, caller) =>
    verify({ store, drill: (name, options) => runner().drillNow(name, options) }, request, caller),
  );
  serveOnDuty(router, BACKUP.restorePrefix, DUTY_WAIT_MS, async (request, asker) => {
    const { restorePrefix } = await import('../backups/restore-prefix.js');
    // Half a prefix helps nobody, so a caller that leaves does not end the work.
    const caller = request.dryRun ? asker : { ...asker, signal: new AbortController().signal };
    await inTurn(asker, () => {
      refuseDuringReplacement(router);
      return runner().withPins((pin) =>
        restorePrefix(
          {
            ...toolsOf(router),
            pin,
            log: context.log,
            async backUp(options) {
              const { name, sidecar } = await runner().backUpNow(BEFORE_RESTORE, options);
              refuseDuringReplacement(router);
              return { name, revision: sidecar.revision };
            },
          },
          request,
          caller,
        ),
      );
    });
  });
}

/** Passes the call to the daemon with the backup duty. If none has it after the wait, the job runs here. */
function serveOnDuty<Request extends { local: boolean }, Reply extends WithProgress>(
  router: RequestRouter,
  method: MethodDefinition<Request, Reply>,
  waitMs: number,
  job: Job<Request, Reply>,
): void {
  router.server.stream(method, 'admin', async function* (request, signal) {
    const other = request.local ? undefined : await otherBackupDaemon(router, waitMs, signal);
    if (!other) {
      yield* repliesOf<Reply>(signal, (caller) => job(request, caller));
      return;
    }
    const channel = router.daemon().mesh.channelTo(other);
    yield* untilStalled((signal) => channel.stream(method, { ...request, local: true }, { signal }), {
      what: `${other}'s answer`,
      signal,
    });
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
    const name = (await router.status({ local: false })).backups?.archivist;
    if (name && name !== self.name) return name;
    if (signal.aborted || clock.monotonicMs() >= deadlineMs) break;
    await sleep(clock, DUTY_POLL_MS, signal);
  }
  return undefined;
}

function toolsOf(router: RequestRouter): BackupTools {
  const { binaries, volume, etcd, node } = router.daemon();
  return {
    store: router.context.store,
    binaries,
    tuning: router.context.options.tuning,
    workDir: volume.layout.workDir,
    live() {
      const { membership, lastProbe } = node.member;
      return lastProbe.serving && !membership?.quarantined ? etcd.client() : undefined;
    },
  };
}

/** A restore, ours or another manager's, would replace the very data that the prefix is written into. */
function refuseDuringReplacement(router: RequestRouter): void {
  router.requireOwnRule();
  const operation = router.daemon().node.member.record?.operation;
  if (operation?.kind !== 'restore') return;
  throw new ManagerError('refused', `${describeRestore(operation)} is under way`, {
    hint: 'wait for it to end, or end it with `etcd-manager-ctl cancel`',
  });
}
