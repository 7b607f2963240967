import { fencedOrderSchema } from '../../../src/cluster/order.js';
import { askSchema, type Peer, type Peers } from '../../../src/cluster/peer.js';
import { encodeRecord, parseRecord } from '../../../src/cluster/record-format.js';
import type { ClusterRecord } from '../../../src/cluster/record.js';
import { reportSchema } from '../../../src/cluster/report.js';
import { CALL_TIMEOUT_MS } from '../../../src/election/timing.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import { asJson, parseExactly, parseJson, toJson } from '../../../src/runtime/json.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { Life } from './life.js';

const REFUSED = new ManagerError('unavailable', 'connection refused');
const NO_ROUTE = new ManagerError('unavailable', 'cannot connect in time');
const NO_ADDRESS = new ManagerError('unavailable', 'its address is not known');
const NO_ANSWER = new ManagerError('unavailable', 'no answer in time');
const CONNECT_WAIT_MS = 500;

export interface Cut {
  from: Host;
  to: Host;
  /** A firewall may close one port and leave the other open. */
  ports: 'both' | 'daemon' | 'etcd';
  /** New connections fail, and those that the other side made still work. */
  onlyDialling: boolean;
}

/** Carries the daemons' calls, with the real transport's deadlines. */
export class Network {
  cuts: Cut[] = [];
  /** The share of messages that are lost, and as many again are late. */
  noise = 0;
  readonly #records = new WeakMap<ClusterRecord, ClusterRecord>();

  constructor(private readonly world: World) {}

  carriesEtcd(a: Host, b: Host): boolean {
    for (const { from, to, ports, onlyDialling } of this.cuts) {
      if (ports === 'daemon' || onlyDialling) continue;
      if ((from === a && to === b) || (from === b && to === a)) return false;
    }
    return true;
  }

  peersOf(caller: Host, life: Life): Peers {
    const others = this.world.hosts.filter((host) => host !== caller);
    const names = others.map(({ name }) => name);
    const links = new Map(others.map((callee) => [callee.name, this.#link(caller, life, callee)]));
    const nobody = this.#link(caller, life, undefined);
    return {
      names: () =>
        caller.undiscovered.size ? names.filter((name) => !caller.undiscovered.has(name)) : names,
      get: (name) => (caller.undiscovered.has(name) ? nobody : (links.get(name) ?? nobody)),
    };
  }

  #link(caller: Host, life: Life, callee: Host | undefined): Peer {
    const call = <T>(limitMs: number, ask: (peer: Peer) => Promise<T>) =>
      callee ? this.#call(caller, life, callee, limitMs, ask) : Promise.reject<T>(NO_ADDRESS);
    // Messages pass by reference, which is fast. Some runs pay for the real encoding, to check the schemas.
    const { encodes } = this.world.setting;
    const recode = (schema, value) => (encodes ? parseJson(schema, toJson(value), 'a message') : value);
    const carry = (record: ClusterRecord) => (encodes ? this.#decoded(record) : record);
    return {
      lease: (request) => call(CALL_TIMEOUT_MS, (peer) => peer.lease(request)),
      report: (fence) =>
        call(3000, (peer) =>
          encodes ? peer.report(fence).then((report) => recode(reportSchema, report)) : peer.report(fence),
        ),
      obey: (order) => {
        life.beforeEffect(`sending ${order.order.kind} to ${callee?.name}`);
        return call(20_000, (peer) =>
          peer.obey(encodes ? parseExactly(fencedOrderSchema, asJson(order), 'the order') : order),
        );
      },
      fetchRecord: (have) =>
        call(5000, (peer) => peer.fetchRecord(have).then((record) => record && carry(record))),
      keepRecord: (record) => {
        life.beforeEffect(`copying the record to ${callee?.name}`);
        return call(5000, (peer) => peer.keepRecord(carry(record)));
      },
      ask: (ask) => call(20_000, (peer) => peer.ask(recode(askSchema, ask))),
      nudge: () => call(CALL_TIMEOUT_MS, (peer) => peer.nudge()),
    };
  }

  #call<T>(caller: Host, life: Life, callee: Host, limitMs: number, ask: (peer: Peer) => Promise<T>) {
    const { scheduler } = this.world;
    return new Promise<T>((resolve, reject) =>
      life.emit(() => {
        if (!callee.powered || this.#isCut(caller, callee, true))
          return void scheduler.after(CONNECT_WAIT_MS, () => reject(NO_ROUTE), life);
        const { daemon } = callee;
        if (!daemon?.answers) return void scheduler.after(1, () => reject(REFUSED), life);
        const deadline = scheduler.after(limitMs, () => reject(NO_ANSWER), life);
        const reply = (finish: () => void) =>
          daemon.life.emit(() => {
            const delayMs = this.#isCut(callee, caller, false) ? undefined : this.#delayMs();
            if (delayMs === undefined || scheduler.nowMs + delayMs >= deadline.atMs) return;
            deadline.run = undefined;
            scheduler.after(delayMs, finish, life);
          });
        const deliver = () => {
          callee.undiscovered.delete(caller.name);
          ask(daemon.node.self).then(
            (value) => reply(() => resolve(value)),
            (error) => reply(() => reject(this.world.expected(error))),
          );
        };
        const delayMs = this.#delayMs();
        if (delayMs !== undefined) scheduler.after(delayMs, deliver, daemon.life);
      }),
    );
  }

  /** A leader sends one version to every daemon, and all would read the same from it. */
  #decoded(record: ClusterRecord): ClusterRecord {
    if (!this.#records.has(record))
      this.#records.set(record, parseRecord(encodeRecord(record), 'the record'));
    return this.#records.get(record);
  }

  #isCut(from: Host, to: Host, dialling: boolean): boolean {
    for (const cut of this.cuts) {
      if (cut.from === from && cut.to === to && cut.ports !== 'etcd' && (dialling || !cut.onlyDialling))
        return true;
    }
    return false;
  }

  /** Undefined for a message that is lost. */
  #delayMs(): number | undefined {
    const { chance } = this.world;
    const draw = this.noise > 0 ? chance.fraction() : 1;
    if (draw < this.noise) return undefined;
    return draw < 2 * this.noise ? chance.spread(50, 25_000) : chance.between(1, 8);
  }
}
