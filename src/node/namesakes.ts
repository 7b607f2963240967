import type { Peer, Peers } from '../cluster/peer.js';
import type { ClusterRecord, RecordedHost } from '../cluster/record.js';
import { pass, wait, type Verdict } from '../cluster/verdict.js';
import type { Clock } from '../runtime/clock.js';
import { ManagerError, refused } from '../runtime/errors.js';

/** A daemon, by what it says of itself. */
export interface Claim {
  name: string;
  endpoint: string;
}

/** Questions for one address, past discovery. Each gives up within a few seconds, and never rejects. */
export interface AddressProbes {
  /** What the daemon of that name at that address says, if one answers. */
  daemonAt(host: Claim): Promise<{ endpoint: string; diskId: string } | undefined>;
  /** Whether the etcd there answers as the member of that name in that cluster, with a quorum or without. */
  etcdAt(host: RecordedHost, etcdClusterId: bigint): Promise<boolean>;
  /** Makes later calls to that name go there. */
  prefer(host: Claim): void;
}

export interface NamesakesOptions extends Claim {
  deadMemberGraceMs: number;
  probes: AddressProbes;
  /** The copy on this daemon's volume, and the best version that it knows. */
  member: { ownRecord: ClusterRecord | undefined; record: ClusterRecord | undefined };
  clock: Clock;
}

/** One daemon at an unrecorded address, and what has been seen of the recorded one. */
interface Case extends Claim {
  recorded: string;
  answers: boolean;
  /** The first and the last time that the recorded daemon itself answered. */
  together?: { fromMs: number; toMs: number };
  checkedMs: number;
  claimedMs: number;
  checking?: Promise<void> | undefined;
}

export const RECHECK_MS = 2000;
/** An older answer is not gone by, and an older claim is not shown. */
const STALE_MS = 15_000;
/** A daemon notices well within this that its volume was taken away. So two that overlap for longer are two hosts. */
const PROVEN_MS = 30_000;
/** A host that is short of CPU can miss a probe or two, and must not lose its name to a blank host for that. */
const PROBES_FOR_SILENCE = 4;

/**
 * Safety rules 1 and 4: a name belongs to the address in the record for as long as that answers. A host that has moved
 * leaves silence behind; a copy of one, or a blank host with its name and CAs, does not.
 */
export class Namesakes {
  readonly #cases = new Map<string, Case>();
  #own: Case | undefined;

  constructor(private readonly options: NamesakesOptions) {}

  /** The address of the host that this daemon's member is a copy of. */
  get copyOf(): string | undefined {
    const own = this.#own;
    const isCurrent = own?.recorded === otherHost(this.options.member.record, this.options)?.endpoint;
    // A proven copy has missed writes and votes, so the original's silence does not make it the member.
    return own && isCurrent && (own.answers || isProven(own)) ? own.recorded : undefined;
  }

  /**
   * Looks whether this daemon's member runs elsewhere. `runsEtcd` is undefined where the volume holds no member.
   * An etcd that runs here may itself answer at the old address.
   */
  async checkSelf(runsEtcd: (() => Promise<boolean>) | undefined): Promise<void> {
    const { name, endpoint, member } = this.options;
    const { record } = member;
    const host = runsEtcd && otherHost(record, this.options);
    if (this.#own?.recorded !== host?.endpoint) this.#own = host && newCase({ name, endpoint }, host);
    if (!runsEtcd || !record || !host || !this.#own) return;
    // etcd's start waits for the first check, so that one asks only once.
    await this.#check(this.#own, host, record, runsEtcd(), this.#own.answers);
  }

  /** Rejects if the caller is a duplicate. A copy listens to nobody, so that no leader follows it. */
  async admit(caller: Claim): Promise<void> {
    if (this.copyOf) throw this.#copyError();
    const original = await this.originalOf(caller);
    if (original) throw refused(describeDuplicate(caller, original));
  }

  /** The daemon of that name. Discovery may lead to a duplicate, whose blank disk would pass for the member's loss. */
  guard(name: string, peers: Peers): Peer {
    const peer = peers.get(name);
    const unlessCopy =
      <Args extends unknown[], Reply>(call: (...args: Args) => Promise<Reply>) =>
      (...args: Args): Promise<Reply> =>
        this.copyOf ? Promise.reject(this.#copyError()) : call(...args);
    return {
      ...peer,
      lease: unlessCopy((request) => peer.lease(request)),
      fetchRecord: unlessCopy((have) => peer.fetchRecord(have)),
      keepRecord: unlessCopy((record) => peer.keepRecord(record)),
      report: unlessCopy(async (fence) => {
        const report = await peer.report(fence);
        const claim = { name, endpoint: report.host.endpoint };
        const original = await this.originalOf(claim);
        if (!original) return report;
        this.options.probes.prefer({ name, endpoint: original });
        throw refused(describeDuplicate(claim, original));
      }),
    };
  }

  /** The recorded address that still answers, if this daemon must therefore not be listened to. */
  async originalOf(claim: Claim): Promise<string | undefined> {
    const { member, probes, clock, deadMemberGraceMs } = this.options;
    const record = member.ownRecord;
    const host = otherHost(record, claim);
    // Hosts that are not the record's own, such as those of a restore, must be able to find each other.
    if (!record || !host || !recordedAs(record, this.options)) return undefined;
    const nowMs = clock.monotonicMs();
    const key = `${claim.name} ${claim.endpoint} ${host.endpoint}`;
    const found = this.#cases.get(key) ?? newCase(claim, host);
    found.claimedMs = nowMs;
    this.#cases.set(key, found);
    if (nowMs - found.checkedMs >= RECHECK_MS) {
      const hasTheDisk = (): Promise<boolean> =>
        probes.daemonAt(claim).then((daemon) => daemon?.diskId === host.diskId);
      const isPatient = found.answers || found.checkedMs === -Infinity;
      found.checking ??= this.#check(found, host, record, hasTheDisk(), isPatient).finally(
        () => (found.checking = undefined),
      );
    }
    if (nowMs - found.checkedMs >= STALE_MS) await found.checking;
    // As a spare does, a proven duplicate waits out the grace, so that it takes no seat during a reboot.
    const isAwaited = isProven(found) && nowMs - (found.together?.toMs ?? 0) < deadMemberGraceMs;
    return found.answers || isAwaited ? host.endpoint : undefined;
  }

  /** For the status of the cluster that the duplicates call. */
  warnings(): string[] {
    const nowMs = this.options.clock.monotonicMs();
    for (const [key, { claimedMs }] of this.#cases)
      if (nowMs - claimedMs > STALE_MS + this.options.deadMemberGraceMs) this.#cases.delete(key);
    return [...this.#cases.values()]
      .filter((each) => (each.answers || isProven(each)) && nowMs - each.claimedMs < STALE_MS)
      .map((each) => `${describeDuplicate(each, each.recorded)}; stop it`);
  }

  /** For the status of a copy. */
  verdict(): Verdict {
    const { name, endpoint } = this.options;
    const original = this.copyOf;
    if (!original) return pass;
    return wait(
      `${name} at ${endpoint} is a copy of the member that ${this.#own?.answers ? 'still answers' : 'ran beside it'} at ${original}, so etcd is not started here`,
      'stop this daemon. For a second cluster, restore a backup on blank hosts with a --backup-store of their own',
      `or, if ${original} is gone for good, restart this daemon once that is silent`,
    );
  }

  #copyError(): ManagerError {
    return refused(`the host at ${this.options.endpoint} is a copy, and talks to no other`);
  }

  async #check(
    found: Case,
    host: RecordedHost,
    { etcdClusterId }: ClusterRecord,
    mayBeItsEtcd: Promise<boolean>,
    isPatient: boolean,
  ): Promise<void> {
    const { probes, clock } = this.options;
    let answers = false;
    for (let left = isPatient ? PROBES_FOR_SILENCE : 1; left > 0 && !answers; left--) {
      const [daemon, etcd, isAmbiguous] = await Promise.all([
        probes.daemonAt(host),
        etcdClusterId !== undefined && probes.etcdAt(host, etcdClusterId),
        mayBeItsEtcd,
      ]);
      const nowMs = clock.monotonicMs();
      const isThere = daemon?.endpoint === host.endpoint && daemon.diskId === host.diskId;
      if (isThere) found.together = { fromMs: found.together?.fromMs ?? nowMs, toMs: nowMs };
      // etcd outlives its daemon.
      answers = isThere || (etcd && !isAmbiguous);
    }
    found.answers = answers;
    found.checkedMs = clock.monotonicMs();
  }
}

function describeDuplicate({ name, endpoint }: Claim, original: string): string {
  return `two daemons have the name ${name}: the member at ${original}, and another at ${endpoint}, which is ignored`;
}

function newCase({ name, endpoint }: Claim, host: RecordedHost): Case {
  return { name, endpoint, recorded: host.endpoint, answers: false, checkedMs: -Infinity, claimedMs: 0 };
}

function isProven({ together }: Case): boolean {
  return together !== undefined && together.toMs - together.fromMs >= PROVEN_MS;
}

function recordedAs(record: ClusterRecord, { name, endpoint }: Claim): boolean {
  return record.hosts?.some((host) => host.name === name && host.endpoint === endpoint) ?? false;
}

function otherHost(record: ClusterRecord | undefined, { name, endpoint }: Claim): RecordedHost | undefined {
  return record?.hosts?.find((host) => host.name === name && host.endpoint !== endpoint);
}
