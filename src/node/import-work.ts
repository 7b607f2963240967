import { readFile } from 'node:fs/promises';
import type { ClusterSpec } from '../cluster/spec.js';
import type { EtcdTuning, TlsFiles } from '../etcd/launch.js';
import { trimToPrefix } from '../import/cut-over.js';
import { unfreezeSource } from '../import/freeze.js';
import { describeSource, inspectSource } from '../import/inspect.js';
import { saveSourceSnapshot } from '../import/load.js';
import { shadowSource } from '../import/shadow.js';
import { Source, type SourceAddress } from '../import/source.js';
import type { ImportWork } from '../member/data-work.js';
import type { DaemonCertificates } from '../pki/daemon-certificates.js';
import type { Log } from '../runtime/log.js';
import type { SnapshotFacts } from '../snapshot/inspect-snapshot.js';
import { importIn, type Import, type ImportOffer } from '../cluster/operations/import/state.js';
import type { ClusterRecord } from '../cluster/record.js';
import type { EtcdClient } from '../etcd/client.js';
import type { JobControls } from '../member/jobs.js';
import type { SupervisedEtcd } from '../member/supervised-etcd.js';
import { cleanBundle, cleanClientPair } from '../pki/given-tls.js';
import { unseal } from '../pki/sealing.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { explain, hasCode, ManagerError, messageOf, refused } from '../runtime/errors.js';
import { readSpec } from '../store/control-files.js';
import { readCredentials, type ImportCredentials } from '../store/import-credentials.js';
import { checkCopy, SourceWatch } from '../import/source-watch.js';
import type { ObjectStore } from '../store/object-store.js';

const LOOK_AGAIN_MS = 5000;

export interface ImportParts {
  /** From `--import-from` and its TLS flags. */
  importFrom: ({ urls: string[] } & Partial<TlsFiles>) | undefined;
  /** Undefined where the store holds the spec. */
  fixedSpec: ClusterSpec | undefined;
  tuning: EtcdTuning;
  store: ObjectStore;
  certificates: DaemonCertificates;
  clock: Clock;
  log: Log;
  etcd: SupervisedEtcd;
  record: () => ClusterRecord | undefined;
  onChange: () => void;
}

/** The source's TLS files, however they were saved. Those that cannot work are refused with the cause. */
export function tlsOf({ ca, cert, key }: ImportCredentials): SourceAddress['tls'] {
  return {
    ca: ca ? cleanBundle({ text: ca, what: "the source's CA" }) : undefined,
    ...((cert || key) &&
      cleanClientPair(
        { text: cert, what: 'the certificate for the source' },
        { text: key, what: 'the key for the source' },
        Date.now(),
      )),
  };
}

/** This daemon's part in an import, with the real source and its own etcd. */
export class DaemonImport implements ImportWork {
  /** Undefined without `--import-from`. */
  offer: ImportOffer | undefined;
  readonly watch: SourceWatch;

  constructor(private readonly parts: ImportParts) {
    this.offer = parts.importFrom && {};
    this.watch = new SourceWatch({
      clock: parts.clock,
      record: parts.record,
      onChange: parts.onChange,
      hasFlag: this.offer !== undefined,
      withSource: (former, work) => this.#withSource(former, work),
      copy: () => this.#client(),
    });
  }

  /** Inspects the source of `--import-from` until there is a cluster, and then watches any that an import has left. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock, record, onChange } = this.parts;
    while (this.offer && !record() && !signal.aborted) {
      this.offer = await this.#inspect(signal).catch((error: unknown) => ({ problem: explain(error) }));
      onChange();
      await sleep(clock, LOOK_AGAIN_MS, signal);
    }
    await this.watch.run(signal);
  }

  async saveSnapshot(file: string, { signal, progress }: JobControls): Promise<SnapshotFacts> {
    const state = importIn(this.parts.record());
    if (!state) throw refused('the import has ended');
    const { tuning } = this.parts;
    return this.#withSource(state, (source) =>
      saveSourceSnapshot(source, { file, tuning, signal, onProgress: progress }),
    );
  }

  follow(state: Import, { signal, progress }: JobControls): Promise<{ strayed: string }> {
    const { etcd, record, onChange } = this.parts;
    let milestones = '';
    const onState = (result: Record<string, string>): void => {
      progress({ result });
      const reached = [Boolean(result.verified), result.cutover].join();
      if (reached !== milestones) onChange();
      milestones = reached;
    };
    return this.#withSource(state, async (source) => {
      for (;;) {
        signal.throwIfAborted();
        const target = this.#client();

        try {
          await shadowSource({
            source,
            target,
            peer: await etcd.peerEndpoint(),
            prefix: state.prefix,
            onState,
            signal,
            cutover: () => importIn(record())?.cutover,
            isCurrent: () => etcd.client() === target,
          });
        } catch (error) {
          if (!hasCode(error, 'conflict')) throw error;
          return { strayed: messageOf(error) };
        }
      }
    });
  }

  async check(_state: Import, { signal }: JobControls): ReturnType<ImportWork['check']> {
    const former = this.parts.record()?.formerSource;
    if (!former) throw refused('the import has ended');
    return checkCopy(this.#client(), former, signal);
  }

  trim({ prefix }: Import, { signal }: JobControls): Promise<void> {
    return trimToPrefix(this.#client(), prefix, signal);
  }

  thaw(state: Import, { signal }: JobControls): Promise<void> {
    return this.#withSource(state, (source) => unfreezeSource(source, signal));
  }

  #client(): EtcdClient {
    const client = this.parts.etcd.client();
    if (client) return client;
    throw new ManagerError('unavailable', 'its etcd is not running');
  }

  async #withSource<T>(
    { legacy, unattended }: Pick<Import, 'legacy' | 'unattended'>,
    work: (source: Source) => Promise<T>,
  ): Promise<T> {
    const { urls, clusterId, credentialsKey } = legacy;
    const stored = credentialsKey ? await this.#storedTls(credentialsKey) : undefined;
    const source = new Source({
      clusterId,
      ...(unattended ? await this.#ownAddress() : { urls, tls: stored }),
    });
    return work(source).finally(() => source.close());
  }

  async #storedTls(place: string): Promise<SourceAddress['tls']> {
    const { store, certificates } = this.parts;
    const { isSealed, ...credentials } = await readCredentials(store, place);
    if (!isSealed) return tlsOf(credentials);
    const caKey = certificates.sharedKey();
    const key = caKey && unseal(credentials.key, caKey, place);
    if (key) return tlsOf({ ...credentials, key });
    throw new ManagerError('damaged', `the source's key in ${place} does not open with this daemon's CA`, {
      hint: 'the CA has been replaced; run `etcd-manager-ctl import abort` and start again or, after a cut-over, `import forget`',
    });
  }

  async #ownAddress(): Promise<SourceAddress> {
    const { importFrom } = this.parts;
    if (!importFrom) throw refused('this daemon has no --import-from', 'give it the flag again');
    const { urls, caFile, certFile, keyFile } = importFrom;
    const read = async (file: string | undefined): Promise<string> => (file ? readFile(file, 'utf8') : '');
    return {
      urls,
      tls: tlsOf({ ca: await read(caFile), cert: await read(certFile), key: await read(keyFile) }),
    };
  }

  async #inspect(signal: AbortSignal): Promise<ImportOffer> {
    const { store, fixedSpec, tuning, log } = this.parts;
    const address = await this.#ownAddress();
    const etcdVersion = (fixedSpec ?? (await readSpec(store)))?.etcdVersion;
    if (etcdVersion === undefined) return {};
    const report = await inspectSource({
      ...address,
      target: { tuning, etcdVersion },
      signal,
    });
    // Nobody reads a plan here, and an empty source is a wrong or a wiped one.
    if (report.keyCount === 0)
      throw refused('the source holds no keys', 'check its URLs, or leave --import-from out to start empty');
    if (!this.offer?.legacy)
      log.info([`--import-from names ${describeSource(report)}`, ...report.warnings].join('; '));
    return { legacy: { urls: address.urls, clusterId: report.clusterId, version: report.version } };
  }
}
