import type { MethodDefinition } from '@grpc/grpc-js';
import type { BackupFacts } from '../cluster/backup-facts.js';
import type { Successor } from '../cluster/operations/rotate-ca/state.js';
import type { Peer, Peers } from '../cluster/peer.js';
import { encodeRecord, parseRecord } from '../cluster/record-format.js';
import { reportSchema } from '../cluster/report.js';
import { CALL_TIMEOUT_MS, HOLD_TIMEOUT_MS } from '../election/timing.js';
import { DaemonServiceService as DAEMON, type Caller } from '../generated/etcdmanager/v1/daemon.js';
import type { AddressBook } from '../network/address-book.js';
import { endpointOf, type PeerAddress } from '../network/discovery.js';
import { serverNameOf } from '../pki/roles.js';
import type { Clock } from '../runtime/clock.js';
import { explain, hasCode, ManagerError, refused } from '../runtime/errors.js';
import { parseJson, toJson } from '../runtime/json.js';
import { ChangeLog, type Log } from '../runtime/log.js';
import { DaemonChannel, type ChannelTls } from './channel.js';
import { isFailedHandshake, isTimeout } from './grpc-errors.js';

export interface MeshOptions {
  clusterName: string;
  self: PeerAddress;
  book: AddressBook;
  /** The current client credentials; undefined with `--insecure`. */
  tls: () => Omit<ChannelTls, 'serverName'> | undefined;
  clock: Clock;
  log: Log;
}

const REPORT_TIMEOUT_MS = 3000;
const RECORD_TIMEOUT_MS = 5000;
const ORDER_TIMEOUT_MS = 20_000;
/** A call waits this long for a connection, so a host that has vanished slows no observation by more. */
const CONNECT_WAIT_MS = 500;
/** Safety rule 1: a starting daemon asks once for a later epoch, so a slow handshake may use all the time that it has. */
const SEARCH_CONNECT_WAIT_MS = 2000;
/** An address that accepts connections and never answers would hold one attempt for ever. */
const CONNECT_LIMIT_MS = 5000;

/** The connections to the other daemons. */
export class Mesh implements Peers {
  readonly #links = new Map<string, { channel: DaemonChannel; cert: Buffer | undefined; usableMs: number }>();
  readonly #changes: ChangeLog;

  constructor(private readonly options: MeshOptions) {
    this.#changes = new ChangeLog(options.log, options.clock);
  }

  names(): string[] {
    return this.options.book.addresses().map(({ name }) => name);
  }

  get(name: string): Peer {
    const { clusterName, self, book } = this.options;
    const caller: Caller = { clusterName, ...self, callee: name };
    const call = <Request, Reply>(
      method: MethodDefinition<Request, Reply>,
      request: Omit<Request, 'caller'>,
      timeoutMs = RECORD_TIMEOUT_MS,
    ): Promise<Reply> => this.call(name, method, { caller, ...request } as Request, timeoutMs);
    return {
      lease: (request) =>
        call(
          DAEMON.lease,
          { level: 0, ...request },
          request.phase === 'hold' ? HOLD_TIMEOUT_MS : CALL_TIMEOUT_MS,
        ),
      report: async (fence) => {
        const rivals = book.rivalsFor(name);
        if (rivals) throw refused(`two daemons have this name, at ${rivals.join(' and ')}; stop one`);
        const request = { fence: fence && { term: fence.term, step: BigInt(fence.step) } };
        const { json } = await call(DAEMON.report, request, REPORT_TIMEOUT_MS);
        return parseJson(reportSchema, json, `${name}'s report`);
      },
      obey: async (order) => void (await call(DAEMON.obey, { json: toJson(order) }, ORDER_TIMEOUT_MS)),
      fetchRecord: async (have) => {
        const { json, sightings } = await call(DAEMON.fetchRecord, { have });
        book.rumoured(sightings);
        return json ? parseRecord(json, `${name}'s record`) : undefined;
      },
      keepRecord: async (record) => void (await call(DAEMON.keepRecord, { json: encodeRecord(record) })),
      ask: async (ask) => (await call(DAEMON.ask, { json: toJson(ask) }, ORDER_TIMEOUT_MS)).operationId,
      nudge: async () => void (await call(DAEMON.nudge, {}, CALL_TIMEOUT_MS)),
    };
  }

  async fetchAuthority(from: string, successor: Successor): Promise<string> {
    return (await this.call(from, DAEMON.fetchAuthority, successor, RECORD_TIMEOUT_MS)).pem;
  }

  /** Tells every other daemon that listens. */
  shareBackupFacts(facts: BackupFacts): void {
    const { clusterName, self } = this.options;
    for (const callee of this.names().filter((name) => name !== self.name)) {
      const delivery = { caller: { clusterName, ...self, callee }, json: toJson(facts) };
      this.call(callee, DAEMON.keepBackupFacts, delivery, RECORD_TIMEOUT_MS).catch(() => {});
    }
  }

  async call<Request, Reply>(
    name: string,
    method: MethodDefinition<Request, Reply>,
    request: NoInfer<Request>,
    timeoutMs: number,
    onBehalfOf?: string,
  ): Promise<Reply> {
    const { book } = this.options;
    const channel = this.channelTo(name);
    try {
      await channel.settled(
        method.path === DAEMON.fetchRecord.path ? SEARCH_CONNECT_WAIT_MS : CONNECT_WAIT_MS,
      );
      if (channel.state === 'connecting')
        throw new ManagerError('unavailable', `cannot connect to ${channel.endpoint} in time`);
      const reply = await channel.call(method, request, { timeoutMs, onBehalfOf });
      book.reached(name);
      this.#changes.clear(name, `the TLS handshake with ${name} works again`);
      return reply;
    } catch (error) {
      if (isFailedHandshake(error))
        this.#changes.note(name, 'warn', `cannot call ${name}: ${explain(error)}`);
      // A frozen peer leaves the connection looking sound, and every later call would wait out its deadline.
      if (isTimeout(error)) this.#drop(name, channel);
      if (hasCode(error, 'unavailable') && channel.state !== 'connected') book.missed(name);
      throw error;
    }
  }

  channelTo(name: string): DaemonChannel {
    const { book, clock } = this.options;
    const address = book.addressOf(name);
    if (!address) throw new ManagerError('unavailable', 'its address is not known');
    const endpoint = endpointOf(address);
    const tls = this.options.tls();
    const nowMs = clock.monotonicMs();
    const link = this.#links.get(name);
    if (link?.channel.endpoint === endpoint && link.cert === tls?.cert) {
      if (link.channel.state === 'connected') link.usableMs = nowMs;
      if (nowMs - link.usableMs < CONNECT_LIMIT_MS) return link.channel;
    }
    link?.channel.close();
    const channel = new DaemonChannel({ endpoint, tls: tls && { ...tls, serverName: serverNameOf(name) } });
    this.#links.set(name, { channel, cert: tls?.cert, usableMs: nowMs });
    return channel;
  }

  /** The daemon has called us, so there is no need to sit out a reconnection's back-off. */
  heard(address: PeerAddress): void {
    this.options.book.heard(address);
    const channel = this.#links.get(address.name)?.channel;
    if (channel?.state === 'failed') this.#drop(address.name, channel);
  }

  close(): void {
    for (const [name, { channel }] of this.#links) this.#drop(name, channel);
  }

  #drop(name: string, channel: DaemonChannel): void {
    if (this.#links.get(name)?.channel !== channel) return;
    this.#links.delete(name);
    channel.close();
  }
}
