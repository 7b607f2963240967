import type { KeyObject, X509Certificate } from 'node:crypto';
import { stat } from 'node:fs/promises';
import type { CertificateExpiry } from '../cluster/certificate-expiry.js';
import type { AuthorityFacts } from '../cluster/upkeep-facts.js';
import type { TlsFiles } from '../etcd/launch.js';
import { type Clock, sleep } from '../runtime/clock.js';
import { explain, hasCode, messageOf } from '../runtime/errors.js';
import { ChangeLog, type Log } from '../runtime/log.js';
import { Serial } from '../runtime/serial.js';
import {
  AUTHORITY_NAMES,
  CLIENTS_CA,
  MANAGER_CA,
  PEERS_CA,
  type Authority,
  type AuthorityName,
} from './authority.js';
import {
  type EtcdCertificateRequest,
  etcdTlsFiles,
  keptEtcdCertificates,
  writeEtcdCertificates,
} from './etcd-certificates.js';
import {
  authorityExpiry,
  issuedExpiry,
  readWatched,
  renewalDueMs,
  type Watched,
  watchedExpiry,
} from './expiry.js';
import type { Issued, Lifetime } from './issue.js';
import { LeafKeys } from './leaf-keys.js';
import {
  type GrpcCredentials,
  type Identity,
  issueOwn,
  type OwnCertificates,
  ownFile,
  saveOwn,
} from './own-certificates.js';
import type { Credentials } from './pem.js';
import { serverNameOf } from './roles.js';
import { readSuccessor, rotationOf, type NextAuthority } from './successor.js';
import { loadWorkingAuthority, tryOnHost } from './trial.js';

export interface CertificateOptions {
  pkiDir: string;
  validityMs: number;
  insecure: boolean;
  etcdInsecure: boolean;
  watchCerts: string[];
  clock: Clock;
  log: Log;
}

/** A CA, with the successor that lay beside it when it was read. */
type HeldAuthority = Authority & { name: AuthorityName; next: NextAuthority | undefined };
type Authorities = Record<'manager' | 'peers' | 'clients', Authority | undefined>;

/** Timers do not follow the wall clock, which is what certificates expire by, so it is looked at this often. */
const LONGEST_CHECK_MS = 60_000;
const SHORTEST_CHECK_MS = 100;

/** Every certificate that one daemon issues, for itself and for its etcd, kept fresh. */
export class DaemonCertificates {
  readonly #serial = new Serial();
  readonly #listeners = new Set<() => void>();
  readonly #keys: LeafKeys;
  readonly #changes: ChangeLog;
  #isRenewalOwed = false;
  #member: { request: EtcdCertificateRequest; issued: Map<string, Issued> } | undefined;
  #current: { identity: Identity; own: OwnCertificates } | undefined;

  private constructor(
    private readonly options: CertificateOptions,
    private authorities: Authorities,
    private watched: Watched[],
    /** The CAs as they were when everything was last issued without a failure. */
    private applied: HeldAuthority[],
  ) {
    this.#keys = new LeafKeys(!options.etcdInsecure);
    this.#changes = new ChangeLog(options.log, options.clock);
  }

  /** Loads the CAs that the options need, and refuses any that cannot sign. */
  static async open(options: CertificateOptions): Promise<DaemonCertificates> {
    const watched = await Promise.all(options.watchCerts.map(readWatched));
    const authorities = await loadAuthorities(options);
    return new DaemonCertificates(options, authorities, watched, await withSuccessors(options, authorities));
  }

  /** Issues the daemon's own certificates. Call it first, and again once the name is known. */
  identify(identity: Identity): Promise<void> {
    return this.#serial.run(() => this.#issueOwn(identity));
  }

  grpc(): GrpcCredentials | undefined {
    return this.options.insecure ? undefined : this.#identified().own.grpc;
  }

  etcdClient(): Credentials | undefined {
    return this.options.etcdInsecure ? undefined : this.#identified().own.etcdClient;
  }

  /** A secret that every daemon of the cluster has, and the store has not. Undefined where no port uses TLS. */
  sharedKey(): KeyObject | undefined {
    return (this.authorities.manager ?? this.authorities.peers)?.key;
  }

  /** Always issues anew. These certificates are then renewed, until their directory goes or another is named. */
  async issueForEtcd(
    request: EtcdCertificateRequest,
  ): Promise<{ peer: TlsFiles; client: TlsFiles } | undefined> {
    if (this.options.etcdInsecure) return undefined;
    await this.#serial.run(() =>
      this.#issueMember(request).catch((error: unknown) => this.#keepMember(request, error)),
    );
    return etcdTlsFiles(request.dir);
  }

  /** Throws unless the CAs work for a member with these URLs. */
  tryFor(request: Omit<EtcdCertificateRequest, 'dir'>): Promise<void> {
    return tryOnHost(this.authorities, this.#identified().identity, request, this.options.clock.wallMs());
  }

  expiries(): CertificateExpiry[] {
    const nowMs = this.options.clock.wallMs();
    return [
      ...Object.values(this.authorities).flatMap((ca) => (ca ? [authorityExpiry(ca, nowMs)] : [])),
      ...this.#issued().map(([path, issued]) => issuedExpiry(path, issued, nowMs)),
      ...this.watched.map((watched) => watchedExpiry(watched, nowMs)),
    ];
  }

  authorityFacts(): AuthorityFacts[] {
    return this.applied.map((held) => authorityFacts(held, this.watched));
  }

  /** Reads the `--watch-cert` files again. */
  async rereadWatched(): Promise<void> {
    this.watched = await Promise.all(this.options.watchCerts.map(readWatched));
  }

  /**
   * Reads the CAs again and reissues everything. One failure holds up nothing else, and is thrown at
   * the end: in particular, a CA file that has gone bad does not stop the CA in memory from signing.
   */
  renew(): Promise<void> {
    return this.#serial.run(async () => {
      const failures: unknown[] = [];
      const note = (error: unknown): void => void failures.push(error);
      this.authorities = (await this.#loadTried().catch(note)) ?? this.authorities;
      await this.rereadWatched();
      if (this.#member && (await isGone(this.#member.request.dir))) this.#member = undefined;
      if (this.#member) await this.#issueMember(this.#member.request).catch(note);
      if (this.#current) await this.#issueOwn(this.#current.identity).catch(note);
      if (failures.length > 0) throw failures[0];
      this.applied = await withSuccessors(this.options, this.authorities);
    });
  }

  /** Renews at half of the lifetime until the signal aborts. It never rejects. */
  async keepFresh(signal: AbortSignal): Promise<void> {
    const { clock, log, validityMs } = this.options;
    const checkMs = Math.max(SHORTEST_CHECK_MS, Math.min(LONGEST_CHECK_MS, validityMs / 10));
    for (;;) {
      this.#logWarnings();
      await sleep(clock, checkMs, signal);
      if (signal.aborted) return;
      await this.rereadWatched();
      const nowMs = clock.wallMs();
      if (!this.#isRenewalOwed && this.#issued().every(([, issued]) => renewalDueMs(issued, nowMs) > nowMs))
        continue;
      try {
        await this.renew();
        this.#isRenewalOwed = false;
        this.#changes.clear('renewal');
        log.info('renewed the certificates');
      } catch (error) {
        this.#isRenewalOwed = true;
        this.#changes.note(
          'renewal',
          'error',
          `renewing the certificates failed, and will be retried: ${explain(error)}`,
        );
      }
    }
  }

  /** Calls back whenever `grpc()` and `etcdClient()` have changed. Returns a function that ends this. */
  onRenewed(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** For what only an operator can renew. */
  #logWarnings(): void {
    for (const { kind, path, warning } of this.expiries()) {
      if (warning && kind !== 'issued') this.#changes.note(path, 'warn', warning);
      else this.#changes.clear(path);
    }
  }

  async #loadTried(): Promise<Authorities> {
    const loaded = await loadAuthorities(this.options);
    const request = this.#member?.request ?? { peerUrls: [], clientUrls: [] };
    if (this.#current) await tryOnHost(loaded, this.#current.identity, request, this.options.clock.wallMs());
    return loaded;
  }

  async #issueOwn(identity: Identity): Promise<void> {
    const { pkiDir, insecure, etcdInsecure } = this.options;
    if (insecure && etcdInsecure) return;
    const { name } = identity;
    const key = await this.#keys.own(
      name === undefined ? undefined : ownFile(pkiDir, serverNameOf(name), 'key'),
    );
    const own = issueOwn(pkiDir, this.authorities, identity, key, this.#lifetime());
    this.#current = { identity, own };
    for (const listener of this.#listeners) listener();
    if (name === undefined || !own.grpc) return;
    await saveOwn(pkiDir, name, own.grpc).catch((error: unknown) => {
      this.#changes.note(
        'saving',
        'info',
        `the daemon's certificates stay in memory only: ${messageOf(error)}`,
      );
    });
  }

  async #issueMember(request: EtcdCertificateRequest): Promise<void> {
    const { peers, clients } = this.authorities;
    if (!peers || !clients) return;
    const { identity } = this.#identified();
    const context = { peers, clients, identity, keys: this.#keys, lifetime: this.#lifetime() };
    this.#member = { request, issued: await writeEtcdCertificates(request, context) };
  }

  /** Safety rule 1: a full volume must not keep a member from serving with the certificates that it has. */
  async #keepMember(request: EtcdCertificateRequest, failure: unknown): Promise<void> {
    const { peers, clients } = this.authorities;
    const nowMs = this.options.clock.wallMs();
    const issued =
      peers &&
      clients &&
      (await keptEtcdCertificates(request.dir, { peers, clients }, nowMs).catch(() => undefined));
    if (!issued) throw failure;
    this.#member = { request, issued };
    this.#isRenewalOwed = true;
    this.#changes.note('renewal', 'warn', `etcd keeps the certificates that it has: ${explain(failure)}`);
  }

  #issued(): [string, Issued][] {
    return [this.#current?.own, this.#member].flatMap((set) => [...(set?.issued ?? [])]);
  }

  #lifetime(): Lifetime {
    return { nowMs: this.options.clock.wallMs(), validityMs: this.options.validityMs };
  }

  /** Answering undefined too early would read as "use no TLS". */
  #identified(): { identity: Identity; own: OwnCertificates } {
    if (!this.#current) throw new Error('certificates were asked for before identify() finished');
    return this.#current;
  }
}

async function loadAuthorities(options: CertificateOptions): Promise<Authorities> {
  const { pkiDir, insecure, etcdInsecure, clock } = options;
  const nowMs = clock.wallMs();
  return {
    manager: insecure ? undefined : await loadWorkingAuthority(pkiDir, MANAGER_CA, nowMs),
    peers: etcdInsecure ? undefined : await loadWorkingAuthority(pkiDir, PEERS_CA, nowMs),
    clients: etcdInsecure ? undefined : await loadWorkingAuthority(pkiDir, CLIENTS_CA, nowMs),
  };
}

/** An unreadable successor is no reason to stop: the rotation's next order reports it. */
async function withSuccessors({ pkiDir }: CertificateOptions, loaded: Authorities): Promise<HeldAuthority[]> {
  const byName = { [MANAGER_CA]: loaded.manager, [PEERS_CA]: loaded.peers, [CLIENTS_CA]: loaded.clients };
  const held: HeldAuthority[] = [];
  for (const name of AUTHORITY_NAMES) {
    const ca = byName[name];
    if (ca) held.push({ ...ca, name, next: await readSuccessor(pkiDir, name).catch(() => undefined) });
  }
  return held;
}

function authorityFacts(
  { name, certificates, signer, next }: HeldAuthority,
  watched: Watched[],
): AuthorityFacts {
  const isOld = (leaf: X509Certificate): boolean =>
    next !== undefined &&
    !leaf.checkIssued(next.certificate) &&
    certificates.some((ca) => leaf.checkIssued(ca));
  return {
    name,
    trusted: certificates.map((entry) => entry.fingerprint256),
    signer: signer.fingerprint256,
    next: next && { fingerprint: next.certificate.fingerprint256, rotationId: rotationOf(next) },
    oldClients: watched.filter((each) => 'leaf' in each && isOld(each.leaf)).map(({ path }) => path),
  };
}

function isGone(dir: string): Promise<boolean> {
  return stat(dir).then(
    () => false,
    (error: unknown) => hasCode(error, 'ENOENT'),
  );
}
