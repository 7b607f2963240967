import { setMaxListeners } from 'node:events';
import { endpointOf } from '../network/discovery.js';
import { DaemonCertificates } from '../pki/daemon-certificates.js';
import { parseCertificates } from '../pki/pem.js';
import { serveDaemonService } from '../rpc/daemon-service.js';
import { serverCredentials } from '../rpc/server-credentials.js';
import { RpcServer } from '../rpc/server.js';
import { serveStandardServices } from '../rpc/standard-services.js';
import { serveStatusService } from '../rpc/status-service.js';
import { systemClock as clock, within } from '../runtime/clock.js';
import { explain } from '../runtime/errors.js';
import { ChangeLog, type Log } from '../runtime/log.js';
import { systemRandom as random } from '../runtime/random.js';
import { RELEASE } from '../runtime/release.js';
import { Serial } from '../runtime/serial.js';
import { openStore } from '../store/open.js';
import { serveAdminService } from './admin-service.js';
import { serveBackupService } from './backup-service.js';
import type { Foundations } from './foundations.js';
import { FrontDesk } from './front-desk.js';
import { announce } from './host-registry.js';
import { Host } from './host.js';
import { serveImportService } from './import-service.js';
import { serveKopsServices } from './kops-services.js';
import type { DaemonOptions } from './options.js';
import { openPlatform } from './platform.js';
import { serveRestoreService } from './restore-service.js';
import { notifySystemd } from './systemd.js';
import { serveUpkeep } from './upkeep-service.js';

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
  const systemd = notifySystemd({ env: options.env, clock, log });
  const [certificates, platform] = await Promise.all([
    DaemonCertificates.open({ ...options, validityMs: options.certValidityMs, clock, log }),
    openPlatform(options, { clock, random, log }),
  ]);
  const store = await openStore(platform.storeUrl, { env: options.env, kmsKeyId: options.s3KmsKeyId });
  const base: Foundations = {
    options,
    platform,
    certificates,
    store,
    clock,
    random,
    log,
    onState: (text) => systemd.status(text),
  };
  const stopping = new AbortController();
  const { signal } = stopping;
  // Each of the daemon's loops listens to it, and they are more than the ten at which Node suspects a leak.
  setMaxListeners(50, signal);
  const changes = new ChangeLog(log, clock);
  let desk: FrontDesk | undefined;
  let host: Host | undefined;
  const monitors = options.metricsPort
    ? await (await import('./monitoring/listener.js')).listenForMonitors(base, () => host)
    : undefined;
  let onVolumeKnown = (): void => {};
  /** Resolves once the volume is here, or is seen not to be. */
  const volumeKnown = new Promise<void>((resolve) => (onVolumeKnown = resolve));

  const onWaiting = (reason: string): void => {
    changes.note('start', 'info', `waiting: ${reason}`);
    systemd.status(`waiting: ${reason}`);
    desk?.waitFor(reason);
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

  async function listen(front: FrontDesk, address: string): Promise<void> {
    const endpoint = endpointOf({ host: address, port: options.grpcPort });
    await front.server.listen(endpoint);
    announced = endpoint;
    await tellCtl();
    log.info(`etcd-manager ${RELEASE} listens on ${endpoint}`);
  }

  async function run(): Promise<void> {
    const hostAddress = await platform.volumes.address({ signal, onWaiting });
    await certificates.identify({ name: options.name, address: hostAddress });
    desk = openDesk(base);
    await listen(desk, hostAddress);
    systemd.ready();
    void certificates.keepFresh(signal);

    const volume = await platform.volumes.acquire({ signal, onWaiting });
    const address = volume.address ?? hostAddress;
    if (volume.name !== options.name || address !== hostAddress)
      await certificates.identify({ name: volume.name, address, sourceAddress: hostAddress });
    if (address !== hostAddress) await listen(desk, address);
    host = new Host(base, volume, address);
    onVolumeKnown();
    await host.open(signal);
    if (signal.aborted) return;
    desk.admit(host);
    await host.run(signal);
  }

  const running = run().finally(onVolumeKnown);
  return {
    failed: new Promise((_resolve, reject) => {
      running.catch((error: Error) => signal.aborted || reject(error));
    }),
    async stop(how) {
      log.info(how === 'with-etcd' ? 'stopping' : 'stopping, and leaving etcd to the next daemon');
      // An etcd that an earlier daemon left running can be found only through its volume.
      if (how === 'with-etcd') await within(clock, VOLUME_WAIT_MS, volumeKnown, () => {});
      systemd.stopping();
      stopping.abort();
      await host?.node.stop(how);
      await desk?.server.close();
      host?.mesh.close();
      store.close();
      monitors?.close();
      systemd.close();
    },
  };
}

function openDesk(base: Foundations): FrontDesk {
  const changes = new ChangeLog(base.log, base.clock);
  const server = new RpcServer(serverCredentials(base.certificates), (caller, reason) =>
    changes.note(reason, 'warn', `the TLS handshake with a caller at ${caller} failed: ${reason}`),
  );
  const desk = new FrontDesk(server, base);
  serveStandardServices(server, API_FILE);
  serveStatusService(server, desk, clock);
  serveAdminService(desk);
  serveBackupService(desk);
  serveKopsServices(desk);
  serveRestoreService(desk);
  serveImportService(desk);
  serveUpkeep(desk);
  serveDaemonService(server, () => {
    const { self, node, mesh, neighbours, duty } = desk.host();
    return {
      clusterName: base.options.clusterName,
      name: self.name,
      self: node.self,
      mesh,
      book: neighbours.book,
      keepBackupFacts: (facts) => duty.archivist.inherit(facts),
    };
  });
  return desk;
}
