export interface Write {
  key: string;
  host: string;
  clusterId: string;
  revision: bigint;
}

/** A restored cluster starts this far above the old one. */
const REVISION_JUMP = 10n ** 9n;

const MOST_UNDER_WAY = 10n;

/** What an operator's request allows: one new cluster, which has every write up to a revision. */
export interface Rebirth {
  /** Absent where nothing may be lost. */
  keepsUpTo?: bigint;
  /** The later writes must be gone, too. */
  exactly?: boolean;
}

/** Every acknowledged write, and the rules that they must keep between them. */
export class Ledger {
  readonly violations: string[] = [];
  acknowledged = 0;
  /** Acknowledged while at least one fault was in force. */
  underFaults = 0;
  /** Given up by requested restores. */
  forgiven = 0;
  rebirths = 0;
  #faults = 0;
  #due: Write[] = [];
  #undone: Write[] = [];
  /** Those that the last restore may have given up, by revision. */
  #optional: Write[] = [];
  #newest: Write | undefined;
  readonly #clusters: { id: string; rebirth?: Rebirth }[] = [];
  readonly #revisions = new Set<bigint>();
  #allowed: Rebirth | undefined;

  /** Call it before a write is sent, and its result once that write is acknowledged. */
  begin(): (write: Write) => void {
    const before = this.#newest;
    return (write) => {
      this.acknowledged += 1;
      if (this.#faults > 0) this.underFaults += 1;
      this.#noteCluster(write);
      if (before && write.revision <= before.revision)
        this.violations.push(`two clusters served, or one went back: ${told(write)} after ${told(before)}`);
      if (this.#revisions.has(write.revision))
        this.violations.push(`a revision was given twice: ${told(write)}`);
      this.#revisions.add(write.revision);
      if (!this.#newest || write.revision > this.#newest.revision) this.#newest = write;
      this.#due.push(write);
    };
  }

  async duringFault(lasting: Promise<unknown>): Promise<void> {
    this.#faults += 1;
    await lasting;
    this.#faults -= 1;
  }

  allow(rebirth: Rebirth | undefined): void {
    this.#allowed = rebirth;
  }

  /** Call it before a member is read, and its result with what the member holds: keys and their revisions. */
  beginAudit(): (host: string, stored: Map<string, bigint>) => void {
    this.#applyRestores();
    const [due, undone, optional] = [[...this.#due], [...this.#undone], this.#optional.splice(0)];
    return (host, stored) => {
      const lost = due.filter(({ key, revision }) => stored.get(key) !== revision);
      if (lost.length > 0) this.violations.push(`${host} lost ${lost.length} writes, from ${told(lost[0])}`);
      // A restore gives one moment of one history: whatever it has, it has all that came before too.
      const missing = optional.findIndex(({ key }) => !stored.has(key));
      const stray = missing >= 0 && optional.slice(missing).find(({ key }) => stored.has(key));
      if (stray)
        this.violations.push(`${host} has ${told(stray)}, and lacks the earlier ${told(optional[missing])}`);
      const kept = undone.find(({ key }) => stored.has(key));
      if (kept)
        this.violations.push(`${host} has a write that the restore should have undone: ${told(kept)}`);
    };
  }

  /** Call it while every etcd is frozen to be copied, and its result while they are dead and the copies go back. */
  mark(): () => void {
    const newest = this.#newest;
    return () => {
      const later = this.#due.filter(({ revision }) => revision > newest.revision);
      this.#due = this.#due.filter((write) => !later.includes(write));
      for (const revision of this.#revisions)
        if (revision > newest.revision) this.#revisions.delete(revision);
      // A write that was under way may be in the copy.
      this.#undone.push(...later.filter(({ revision }) => revision > newest.revision + MOST_UNDER_WAY));
      this.#newest = newest;
    };
  }

  /** For keys that are about to be deleted on purpose. */
  forget(prefix: string): void {
    this.#due = this.#due.filter(({ key }) => !key.startsWith(prefix));
  }

  #noteCluster(write: Write): void {
    if (this.#clusters.some(({ id }) => id === write.clusterId)) return;
    if (this.#newest) {
      this.rebirths += 1;
      if (!this.#allowed) this.violations.push(`a cluster that nobody asked for serves: ${told(write)}`);
      else if (write.revision < this.#newest.revision + REVISION_JUMP)
        this.violations.push(`a new cluster began too low: ${told(write)} after ${told(this.#newest)}`);
    }
    this.#clusters.push({ id: write.clusterId, rebirth: this.#allowed });
    this.#allowed = undefined;
  }

  #applyRestores(): void {
    for (const [index, { rebirth }] of this.#clusters.entries()) {
      if (rebirth?.keepsUpTo === undefined) continue;
      const isGivenUp = ({ clusterId, revision }: Write) =>
        clusterId === this.#clusters[index - 1]?.id && revision > rebirth.keepsUpTo;
      const givenUp = this.#due.filter(isGivenUp);
      this.#due = this.#due.filter((write) => !isGivenUp(write));
      this.forgiven += givenUp.length;
      if (rebirth.exactly) this.#undone.push(...givenUp);
      else this.#optional.push(...givenUp.sort((a, b) => Number(a.revision - b.revision)));
    }
  }
}

function told({ key, host, clusterId, revision }: Write): string {
  return `${key} at revision ${revision} of cluster ${clusterId}, by ${host}`;
}
