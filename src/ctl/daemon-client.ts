import type { MethodDefinition } from '@grpc/grpc-js';
import { AdminServiceService, type Plan } from '../generated/etcdmanager/v1/admin.js';
import { ImportServiceService } from '../generated/etcdmanager/v1/import.js';
import { RestoreServiceService } from '../generated/etcdmanager/v1/restore.js';
import {
  type ClusterStatus,
  type HistoryEntry,
  StatusServiceService,
} from '../generated/etcdmanager/v1/status.js';
import { type ChannelTls, DaemonChannel } from '../api/channel.js';
import { sleep, systemClock } from '../runtime/clock.js';
import { Stalled, untilStalled } from '../runtime/deadline.js';
import { hasCode, ManagerError } from '../runtime/errors.js';

const READ_TIMEOUT_MS = 10_000;
const PLAN_TIMEOUT_MS = 120_000;
const PAUSE_TIMEOUT_MS = 30_000;
const CONNECT_TIMEOUT_MS = 3000;
const RECONNECT_MS = 250;

const PLAN_METHODS = { ...AdminServiceService, ...RestoreServiceService, ...ImportServiceService };
type PlanMethods = typeof PLAN_METHODS;
/** The methods that answer with a plan. */
export type PlanMethod = Exclude<keyof PlanMethods, 'setPaused'>;
export type RequestOf<Name extends PlanMethod> = Parameters<PlanMethods[Name]['requestSerialize']>[0];

/** The daemons' API as commands use it. */
export class DaemonClient {
  /** For calls that have no method here. */
  readonly channel: DaemonChannel;

  constructor(endpoint: string, tls: ChannelTls | undefined) {
    this.channel = new DaemonChannel({ endpoint, tls });
  }

  /** If none answers it gives the first, whose calls then say why. */
  static async firstToAnswer(
    [endpoint, ...others]: [string, ...string[]],
    tls: ChannelTls | undefined,
  ): Promise<DaemonClient> {
    const first = new DaemonClient(endpoint, tls);
    if (others.length === 0) return first;
    const all = [first, ...others.map((other) => new DaemonClient(other, tls))];
    const chosen = await Promise.any(
      all.map(async (client) => {
        await client.channel.settled(CONNECT_TIMEOUT_MS);
        if (client.channel.state !== 'connected')
          throw new Error(`${client.channel.endpoint} does not answer`);
        return client;
      }),
    ).catch(() => first);
    for (const client of all) if (client !== chosen) client.close();
    return chosen;
  }

  status({ local = false } = {}): Promise<ClusterStatus> {
    return this.channel.call(StatusServiceService.getStatus, { local }, { timeoutMs: READ_TIMEOUT_MS });
  }

  async history(): Promise<HistoryEntry[]> {
    return (await this.channel.call(StatusServiceService.getHistory, {}, { timeoutMs: READ_TIMEOUT_MS }))
      .entries;
  }

  async setPaused(paused: boolean): Promise<void> {
    await this.channel.call(AdminServiceService.setPaused, { paused }, { timeoutMs: PAUSE_TIMEOUT_MS });
  }

  plan(name: PlanMethod, request: object): Promise<Plan> {
    const method = PLAN_METHODS[name] as MethodDefinition<object, Plan>;
    return this.channel.call(method, request, { timeoutMs: PLAN_TIMEOUT_MS });
  }

  /**
   * The status as it changes, or why the daemon is out of reach, until the signal aborts. A dead host
   * looks like a quiet one, so after a silence it subscribes again, which a live daemon answers at once.
   */
  async *watch(signal: AbortSignal): AsyncGenerator<ClusterStatus | ManagerError> {
    const subscribe = (signal: AbortSignal): AsyncIterable<ClusterStatus> =>
      this.channel.stream(StatusServiceService.watchStatus, { local: false }, { signal });
    const silent = new ManagerError('unavailable', `${this.channel.endpoint} does not answer`);
    while (!signal.aborted) {
      let answered = false;
      try {
        for await (const status of untilStalled(subscribe, {
          what: 'the status',
          stallMs: READ_TIMEOUT_MS,
          signal,
        })) {
          answered = true;
          yield status;
        }
        if (!answered) yield silent;
      } catch (error) {
        if (signal.aborted) return;
        // A stream that is cut midway ends in any of several statuses.
        if (!(error instanceof ManagerError) || !(answered || hasCode(error, 'unavailable'))) throw error;
        if (!(error instanceof Stalled)) yield error;
        else if (!answered) yield silent;
      }
      await sleep(systemClock, RECONNECT_MS, signal);
    }
  }

  close(): void {
    this.channel.close();
  }
}
