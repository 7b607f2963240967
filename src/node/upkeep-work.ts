import { statfs } from 'node:fs/promises';
import * as z from 'zod';
import type { RotationStep, Successor } from '../cluster/operations/rotate-ca/state.js';
import type { EtcdTuning } from '../etcd/launch.js';
import type { UpkeepWork } from '../member/data-work.js';
import type { DaemonCertificates } from '../pki/daemon-certificates.js';
import type { Clock } from '../runtime/clock.js';
import type { Log } from '../runtime/log.js';
import type { BackupRunner } from './backup-runner.js';
import { LargestResource } from './largest-resource.js';
import { requireFreeSpace } from '../snapshot/work-space.js';
import type { HostFacts } from '../cluster/report.js';
import { quotaBytesOf } from '../etcd/settings.js';
import type { SupervisedEtcd } from '../member/supervised-etcd.js';
import { AUTHORITY_NAMES } from '../pki/authority.js';
import { AuthorityRotation } from '../pki/rotation.js';

export interface UpkeepParts {
  settings: { tuning: EtcdTuning; pkiDir: string; defragThresholdBytes: number; hashIntervalMs: number };
  baseDir: string;
  etcd: SupervisedEtcd;
  certificates: DaemonCertificates;
  runner: BackupRunner;
  /** Asks the named daemon for a new CA's certificate and key. */
  fetchAuthority: (from: string, successor: Successor) => Promise<string>;
  clock: Clock;
  log: Log;
}

/** The real disk and CA files behind upkeep's orders and facts. */
export class DaemonUpkeep implements UpkeepWork {
  /** A report that shows new CAs must also show that etcd has not loaded them. */
  #settingsChecked: Promise<void> | undefined;
  #hadData = false;
  #process: { pid: number; restartedMs: number | undefined } | undefined;
  readonly #largest: LargestResource;

  constructor(private readonly parts: UpkeepParts) {
    this.#largest = new LargestResource(parts);
    parts.certificates.onRenewed(() => void (this.#settingsChecked = parts.etcd.checkSettings()));
  }

  /** Says whether the volume held a member when the daemon started. */
  open(hadData: boolean): void {
    this.#hadData = hadData;
  }

  async facts(): Promise<Pick<HostFacts, 'space' | 'hashIntervalMs' | 'restartedForMs' | 'authorities'>> {
    const { settings, certificates } = this.parts;
    // During a rotation, a client certificate that has just been replaced must count at once.
    if (certificates.authorityFacts().some(({ next }) => next)) await certificates.rereadWatched();
    const authorities = certificates.authorityFacts();
    const [stats] = await Promise.all([
      statfs(this.parts.baseDir).catch(() => undefined),
      this.#settingsChecked,
    ]);
    const quotaBytes = quotaBytesOf(settings.tuning);
    const onDuty = this.parts.runner.facts() && this.parts.etcd.client();
    return {
      space: {
        quotaBytes,
        largest: onDuty && this.#largest.of(onDuty, quotaBytes),
        disk: stats && { sizeBytes: stats.blocks * stats.bsize, freeBytes: stats.bavail * stats.bsize },
        defragThresholdBytes: settings.defragThresholdBytes,
      },
      hashIntervalMs: settings.hashIntervalMs,
      restartedForMs: this.#restartedForMs(),
      authorities,
    };
  }

  betweenBackups<T>(task: () => Promise<T>): Promise<T> {
    return this.parts.runner.betweenBackups(task);
  }

  requireDisk(neededBytes: number): Promise<void> {
    return requireFreeSpace(this.parts.baseDir, neededBytes, 'defragmenting');
  }

  async renewCertificates(): Promise<void> {
    await this.parts.certificates.renew();
    this.parts.log.info('renewed the certificates');
  }

  async rotateAuthorities(rotationId: string, change: RotationStep): Promise<void> {
    const { certificates, fetchAuthority } = this.parts;
    if (change.step === 'make') {
      await Promise.all(change.names.map((name) => this.#files(name).make(rotationId, change)));
    } else if (change.step === 'abandon') {
      for (const { name } of certificates.authorityFacts()) await this.#files(name).abandon();
    } else {
      for (const successor of change.successors) {
        const fetch = (): Promise<string> => fetchAuthority(change.from, successor);
        await this.#files(successor.name).advance(change.step, successor.fingerprint, fetch);
      }
    }
    await certificates.renew();
  }

  /** For another daemon, whose certificate shows that it holds the daemons' CA key already. */
  exportAuthority(name: string, fingerprint: string): Promise<string> {
    return this.#files(name).export(fingerprint);
  }

  #restartedForMs(): number | undefined {
    const { pid } = this.parts.etcd.state();
    if (pid === undefined) return undefined;
    const nowMs = this.parts.clock.monotonicMs();
    if (pid !== this.#process?.pid)
      this.#process = { pid, restartedMs: this.#hadData || this.#process ? nowMs : undefined };
    const { restartedMs } = this.#process;
    return restartedMs === undefined ? undefined : nowMs - restartedMs;
  }

  #files(name: string): AuthorityRotation {
    const { settings, clock } = this.parts;
    return new AuthorityRotation(settings.pkiDir, z.enum(AUTHORITY_NAMES).parse(name), clock.wallMs());
  }
}
