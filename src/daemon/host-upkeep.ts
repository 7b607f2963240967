import { statfs } from 'node:fs/promises';
import * as z from 'zod';
import type { Archivist } from '../backup/archivist.js';
import { requireFreeSpace } from '../backup/work-space.js';
import type { HostFacts } from '../cluster/report.js';
import type { RotationStep } from '../cluster/upkeep/orders.js';
import { quotaBytesOf } from '../etcd/settings.js';
import { DaemonServiceService as DAEMON } from '../generated/etcdmanager/v1/daemon.js';
import type { SupervisedEtcd } from '../member/supervised-etcd.js';
import type { UpkeepWork } from '../member/upkeep-orders.js';
import { AUTHORITY_NAMES } from '../pki/authority.js';
import { AuthorityRotation } from '../pki/rotation.js';
import type { Mesh } from '../rpc/mesh.js';
import type { Foundations } from './foundations.js';

export interface UpkeepParts {
  base: Foundations;
  baseDir: string;
  etcd: SupervisedEtcd;
  mesh: Mesh;
  archivist: Archivist;
}

const FETCH_TIMEOUT_MS = 5000;

/** The real disk and CA files behind upkeep's orders and facts. */
export class HostUpkeep implements UpkeepWork {
  /** A report that shows new CAs must also show that etcd has not loaded them. */
  #settingsChecked: Promise<void> | undefined;
  #hadData = false;
  #process: { pid: number; restartedMs: number | undefined } | undefined;

  constructor(private readonly parts: UpkeepParts) {
    parts.base.certificates.onRenewed(() => void (this.#settingsChecked = parts.etcd.checkSettings()));
  }

  /** Says whether the volume held a member when the daemon started. */
  open(hadData: boolean): void {
    this.#hadData = hadData;
  }

  async facts(): Promise<Pick<HostFacts, 'space' | 'hashIntervalMs' | 'restartedForMs' | 'authorities'>> {
    const { options, certificates } = this.parts.base;
    // During a rotation, a client certificate that has just been replaced must count at once.
    if (certificates.authorityFacts().some(({ next }) => next)) await certificates.rereadWatched();
    const authorities = certificates.authorityFacts();
    const [stats] = await Promise.all([
      statfs(this.parts.baseDir).catch(() => undefined),
      this.#settingsChecked,
    ]);
    return {
      space: {
        quotaBytes: quotaBytesOf(options.tuning),
        disk: stats && { sizeBytes: stats.blocks * stats.bsize, freeBytes: stats.bavail * stats.bsize },
        defragThresholdBytes: options.defragThresholdBytes,
      },
      hashIntervalMs: options.hashIntervalMs,
      restartedForMs: this.#restartedForMs(),
      authorities,
    };
  }

  betweenBackups<T>(task: () => Promise<T>): Promise<T> {
    return this.parts.archivist.betweenBackups(task);
  }

  requireDisk(neededBytes: number): Promise<void> {
    return requireFreeSpace(this.parts.baseDir, neededBytes, 'defragmenting');
  }

  async renewCertificates(): Promise<void> {
    await this.parts.base.certificates.renew();
    this.parts.base.log.info('renewed the certificates');
  }

  async rotateAuthorities(rotationId: string, change: RotationStep): Promise<void> {
    const { base, mesh } = this.parts;
    if (change.step === 'make') {
      await Promise.all(change.names.map((name) => this.#files(name).make(rotationId, change)));
    } else if (change.step === 'abandon') {
      for (const { name } of base.certificates.authorityFacts()) await this.#files(name).abandon();
    } else {
      for (const successor of change.successors) {
        const fetch = async (): Promise<string> =>
          (await mesh.call(change.from, DAEMON.fetchAuthority, successor, FETCH_TIMEOUT_MS)).pem;
        await this.#files(successor.name).advance(change.step, successor.fingerprint, fetch);
      }
    }
    await base.certificates.renew();
  }

  /** For another daemon, whose certificate shows that it holds the daemons' CA key already. */
  exportAuthority(name: string, fingerprint: string): Promise<string> {
    return this.#files(name).export(fingerprint);
  }

  #restartedForMs(): number | undefined {
    const { pid } = this.parts.etcd.state();
    if (pid === undefined) return undefined;
    const nowMs = this.parts.base.clock.monotonicMs();
    if (pid !== this.#process?.pid)
      this.#process = { pid, restartedMs: this.#hadData || this.#process ? nowMs : undefined };
    const { restartedMs } = this.#process;
    return restartedMs === undefined ? undefined : nowMs - restartedMs;
  }

  #files(name: string): AuthorityRotation {
    const { options, clock } = this.parts.base;
    return new AuthorityRotation(options.pkiDir, z.enum(AUTHORITY_NAMES).parse(name), clock.wallMs());
  }
}
