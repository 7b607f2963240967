import type { MethodDefinition } from '@grpc/grpc-js';
import type { Archivist } from '../backup/archivist.js';
import { BEFORE_RESTORE } from '../backup/descriptions.js';
import { infoOf, listBackups } from '../backup/requests/list.js';
import type { Workshop } from '../backup/requests/open-target.js';
import { repliesOf, type Caller } from '../backup/requests/replies.js';
import { verify } from '../backup/requests/verify.js';
import { untilStalled } from '../backup/stall.js';
import { describeRestore } from '../cluster/restore/operation.js';
import { BackupServiceService as BACKUP, type Progress } from '../generated/etcdmanager/v1/backup.js';
import { sleep } from '../runtime/clock.js';
import { ManagerError } from '../runtime/errors.js';
import { Serial } from '../runtime/serial.js';
import { readSpec } from '../store/control-files.js';
import type { FrontDesk } from './front-desk.js';

/** The duty passes on within a few seconds of a change of leader. */
const DUTY_WAIT_MS = 10_000;
const DUTY_POLL_MS = 250;

type Job<Request, Reply> = (request: Request, caller: Caller<NoInfer<Reply>>) => Promise<void>;
type WithProgress = { progress?: Progress | undefined };

export function serveBackupService(desk: FrontDesk): void {
  const { server, base } = desk;
  const { store } = base;
  const archivist = (): Archivist => desk.host().duty.archivist;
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
    caller: Pick<Caller<never>, 'step' | 'signal'>,
    work: () => Promise<void>,
  ): Promise<void> => {
    caller.step('waiting for its turn');
    return turns.run(() => (caller.signal.aborted ? Promise.resolve() : work()));
  };

  server.unary(BACKUP.listBackups, 'admin', () => listBackups(store));
  serve(BACKUP.downloadBackup, async (request, caller) => {
    const { download } = await import('../backup/requests/download.js');
    await download(
      { store, withWorkshop: (work) => inTurn(caller, () => work(workshopOf(desk))) },
      request,
      caller,
    );
  });
  server.receive(BACKUP.uploadBackup, 'admin', async (parts, signal) => {
    const { receiveBackup } = await import('../backup/requests/receive.js');
    const spec = await readSpec(store).catch(() => undefined);
    return infoOf(await receiveBackup(parts, { ...workshopOf(desk), spec, signal }));
  });
  serve(BACKUP.getKeyLog, async (request, caller) =>
    (await import('../backup/requests/key-log.js')).keyLog(base, request, caller),
  );
  serve(BACKUP.getKey, async (request, caller) => {
    const { getKeyAt } = await import('../backup/requests/look-inside.js');
    await inTurn(caller, () => getKeyAt(workshopOf(desk), request, caller));
  });
  serve(BACKUP.diffKeys, async (request, caller) => {
    const { diffKeys } = await import('../backup/requests/look-inside.js');
    await inTurn(caller, () => diffKeys(workshopOf(desk), request, caller));
  });

  serveOnDuty(desk, BACKUP.createBackup, DUTY_WAIT_MS, async (_request, caller) => {
    const options = { onProgress: caller.step('taking a backup'), signal: caller.signal };
    await caller.send({ backup: infoOf(await archivist().backUpNow({ kind: 'requested' }, options)) });
  });
  // Any daemon can drill, but only the one with the duty replays the journal and shows the result in status.
  serveOnDuty(desk, BACKUP.verifyBackup, 0, (request, caller) =>
    verify({ store, drill: (name, options) => archivist().drillNow(name, options) }, request, caller),
  );
  serveOnDuty(desk, BACKUP.restorePrefix, DUTY_WAIT_MS, async (request, asker) => {
    const { restorePrefix } = await import('../backup/requests/restore-prefix.js');
    // Half a prefix helps nobody, so a caller that leaves does not end the work.
    const caller = request.dryRun ? asker : { ...asker, signal: new AbortController().signal };
    await inTurn(asker, () => {
      refuseDuringReplacement(desk);
      return archivist().withPins((pin) =>
        restorePrefix(
          {
            ...workshopOf(desk),
            pin,
            log: base.log,
            async backUp(options) {
              const { name, sidecar } = await archivist().backUpNow(BEFORE_RESTORE, options);
              refuseDuringReplacement(desk);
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
  desk: FrontDesk,
  method: MethodDefinition<Request, Reply>,
  waitMs: number,
  job: Job<Request, Reply>,
): void {
  desk.server.stream(method, 'admin', async function* (request, signal) {
    const other = request.local ? undefined : await otherArchivist(desk, waitMs, signal);
    if (!other) {
      yield* repliesOf<Reply>(signal, (caller) => job(request, caller));
      return;
    }
    const channel = desk.host().mesh.channelTo(other);
    yield* untilStalled((signal) => channel.stream(method, { ...request, local: true }, { signal }), {
      what: `${other}'s answer`,
      signal,
    });
  });
}

async function otherArchivist(
  desk: FrontDesk,
  waitMs: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { clock } = desk.base;
  const { duty, self } = desk.host();
  const deadlineMs = clock.monotonicMs() + waitMs;
  while (!duty.archivist.facts()) {
    const name = (await desk.status({ local: false })).backups?.archivist;
    if (name && name !== self.name) return name;
    if (signal.aborted || clock.monotonicMs() >= deadlineMs) break;
    await sleep(clock, DUTY_POLL_MS, signal);
  }
  return undefined;
}

function workshopOf(desk: FrontDesk): Workshop {
  const { binaries, volume, etcd, node } = desk.host();
  return {
    store: desk.base.store,
    binaries,
    tuning: desk.base.options.tuning,
    workDir: volume.layout.workDir,
    live() {
      const { membership, lastProbe } = node.member;
      return lastProbe.serving && !membership?.quarantined ? etcd.client() : undefined;
    },
  };
}

/** A restore, ours or another manager's, would replace the very data that the prefix is written into. */
function refuseDuringReplacement(desk: FrontDesk): void {
  desk.requireOwnRule();
  const operation = desk.host().node.member.record?.operation;
  if (operation?.kind !== 'restore') return;
  throw new ManagerError('refused', `${describeRestore(operation)} is under way`, {
    hint: 'wait for it to end, or end it with `etcd-manager-ctl cancel`',
  });
}
