import { setMaxListeners } from 'node:events';
import { format } from 'node:util';
import { setLogger } from '@grpc/grpc-js';
import { endpointOf } from '../network/discovery.js';
import { DaemonCertificates } from '../pki/daemon-certificates.js';
import { parseCertificates } from '../pki/pem.js';
import { serveDaemonService } from '../api/services/daemon-service.js';
import { serverCredentials } from '../api/server-credentials.js';
import { RpcServer } from '../api/server.js';
import { serveStandardServices } from '../api/services/standard-services.js';
import { serveStatusService } from '../api/services/status-service.js';
import { systemClock as clock, within } from '../runtime/clock.js';
import { explain } from '../runtime/errors.js';
import { ChangeLog, type Log } from '../runtime/log.js';
import { systemRandom as random } from '../runtime/random.js';
import { RELEASE } from '../runtime/release.js';
import { Serial } from '../runtime/serial.js';
import { openStore } from '../store/open.js';
import { serveAdminService } from '../api/services/admin-service.js';
import { ArchiveJobs } from '../api/services/archive-jobs.js';
import { serveBackupService } from '../api/services/backup-service.js';
import { serveKubernetesService } from '../api/services/kubernetes-service.js';
import { openArchive } from './archive.js';
import type { DaemonContext } from './context.js';
import { RequestRouter } from '../api/request-router.js';
import { announce } from '../options/host-registry.js';
import { RunningDaemon } from './running-daemon.js';
import { serveImportService } from '../api/services/import-service.js';
import { serveKopsServices } from './kops-services.js';
import type { DaemonOptions } from '../options/load-options.js';
import { openMirror } from '../options/other-store.js';
import { openPlatform } from './platform.js';
import { serveRestoreService } from '../api/services/restore-service.js';
import { notifySystemd } from './systemd.js';

export interface Daemon {
  stop(how: 'with-etcd' | 'leave-etcd'): Promise<void>;
  /** Rejects if the daemon cannot go on. */
  failed: Promise<never>;
}

/** The build puts it beside the bundle. */
const API_FILE = new URL('api.json', import.meta.url);
const VOLUME_WAIT_MS = 5000;

/** Start order: address, certificates, gRPC, volume, local etcd, election. Stopping goes the other way. */
export async function startDaemon(options: DaemonOptions, log: Log): Promise<Daemon> {
  // grpc-js would print its own line about a failure that it also gives to its caller.
  setLogger({ error: (...parts: unknown[]) => log.debug(`gRPC: ${format(...parts)}`) });
  const systemd = notifySystemd({ env: options.env, clock, log });
  const { pkiDir, certValidityMs: validityMs, insecure, etcdInsecure, watchCerts } = options;
  const [certificates, platform] = await Promise.all([
    DaemonCertificates.open({ pkiDir, validityMs, insecure, etcdInsecure, watchCerts, clock, log }),
    openPlatform(options, { clock, random, log }),
  ]);
  const store = await openStore(platform.storeUrl, { env: options.env, kmsKeyId: options.s3KmsKeyId });
  let daemon: RunningDaemon | undefined;
  const mirror = await openMirror(options, options.env);
  const archive = await openArchive(store, mirror, options, log, () => daemon?.node.member);
  const context: DaemonContext = {
    mirror,
    archive,
    options,
    platform,
    certificates,
    store,
    clock,
    random,
    log,
    warnings: () => platform.warnings(),
    onState: (text) => systemd.status(text),
  };
  const stopping = new AbortController();
  const { signal } = stopping;
  // Each of the daemon's loops listens to it, and they are more than the ten at which Node suspects a leak.
  setMaxListeners(50, signal);
  const changes = new ChangeLog(log, clock);
  let router: RequestRouter<RunningDaemon> | undefined;
  const monitors = options.metricsPort
    ? await (await import('./monitoring/listener.js')).listenForMonitors(context, () => daemon)
    : undefined;
  let onVolumeKnown = (): void => {};
  /** Resolves once the volume is here, or is seen not to be. */
  const volumeKnown = new Promise<void>((resolve) => (onVolumeKnown = resolve));

  const onWaiting = (reason: string): void => {
    changes.note('start', 'info', `waiting: ${reason}`);
    systemd.status(`waiting: ${reason}`);
    router?.waitFor(reason);
    onVolumeKnown();
  };

  let announced: string | undefined;
  const announcing = new Serial();
  /** Again after each renewal, which may bring other CAs. */
  function tellCtl(): Promise<void> {
    return announcing
      .run(async () => {
        if (!announced) return;
        const bundle = certificates.grpc()?.ca.toString();
        const authorities = bundle
          ? parseCertificates(bundle, 'the CA').map((ca) => ca.fingerprint256)
          : undefined;
        await announce(options.runtimeDir, { ...options, endpoint: announced, authorities });
      })
      .catch((error: unknown) => {
        changes.note(
          'announcing',
          'warn',
          `etcd-manager-ctl will need --endpoint on this host: ${explain(error)}`,
        );
      });
  }
  certificates.onRenewed(() => void tellCtl());

  async function listen(on: RequestRouter<RunningDaemon>, address: string): Promise<void> {
    const endpoint = endpointOf({ host: address, port: options.grpcPort });
    await on.server.listen(endpoint);
    announced = endpoint;
    await tellCtl();
    log.info(`etcd-manager ${RELEASE} listens on ${endpoint}`);
  }

  async function run(): Promise<void> {
    const hostAddress = await platform.volumes.address({ signal, onWaiting });
    await certificates.identify({ name: options.name, address: hostAddress });
    router = openRouter(context);
    await listen(router, hostAddress);
    systemd.ready();
    void certificates.keepFresh(signal);

    const volume = await platform.volumes.acquire({ signal, onWaiting });
    const address = volume.address ?? hostAddress;
    if (volume.name !== options.name || address !== hostAddress)
      await certificates.identify({ name: volume.name, address, sourceAddress: hostAddress });
    if (address !== hostAddress) await listen(router, address);
    daemon = new RunningDaemon(context, volume, address);
    onVolumeKnown();
    await daemon.open(signal);
    if (signal.aborted) return;
    router.admit(daemon);
    await daemon.run(signal);
  }

  const running = run().finally(onVolumeKnown);
  return {
    failed: new Promise((_resolve, reject) => {
      running.catch((error: Error) => signal.aborted || reject(error));
    }),
    async stop(how) {
      // An etcd that an earlier daemon left running can be found only through its volume.
      if (how === 'with-etcd') await within(clock, VOLUME_WAIT_MS, volumeKnown, () => {});
      systemd.stopping();
      stopping.abort();
      await daemon?.node.stop(how);
      await router?.server.close();
      daemon?.mesh.close();
      store.close();
      mirror?.close();
      monitors?.close();
      systemd.close();
    },
  };
}

function openRouter(context: DaemonContext): RequestRouter<RunningDaemon> {
  const { certificates, log } = context;
  const changes = new ChangeLog(log, clock);
  const server = new RpcServer(
    serverCredentials(certificates),
    (caller, reason) =>
      changes.note(reason, 'warn', `the TLS handshake with a caller at ${caller} failed: ${reason}`),
    log,
  );
  const router = new RequestRouter<RunningDaemon>(server, context);
  serveStandardServices(server, API_FILE);
  serveStatusService(server, router, clock);
  serveAdminService(router);
  const jobs = new ArchiveJobs(router);
  serveBackupService(router, jobs);
  serveKubernetesService(router, jobs);
  serveKopsServices(router);
  serveRestoreService(router);
  serveImportService(router);
  serveDaemonService(router);
  return router;
}
