import { setTimeout as delay } from 'node:timers/promises';
import type { ClusterStatus } from '../../src/generated/etcdmanager/v1/status.js';
import { Serial } from '../../src/runtime/serial.js';
import type { TestHost } from '../harness/host.js';
import { until } from '../harness/until.js';
import { startCommand } from './command.js';
import { FAULTS } from './faults.js';
import { judgeFlatness, usageOf, type Usage } from './flatness.js';
import { judgeMirror } from './mirror.js';
import { MISTAKES } from './mistakes.js';
import { operationFor, OPERATIONS, votersOf, type Request } from './operations.js';
import { pick, type PlannedFault, type Round } from './schedule.js';
import { Traffic } from './traffic.js';
import type { World } from './world.js';

const POLL_MS = 700;
const MOST_ATTEMPTS = 6;
/** In a short run, a fault may well hit each of the few commands. */
const FORGIVEN_COMMANDS = 4;
const FEWEST_WRITES_PER_FAULT = 15;
const FEWEST_WRITES_UNDER_EACH_FAULT = 1;
/** The runbook's reasons for which a damaged member waits for an operator. That the others' data differs is not one. */
const LEFT_TO_OPERATOR =
  /(etcd-\w) (was last replaced for bad data|is not replaced unasked, since the others (run different versions|could not be compared))/;

/** Plays rounds against one cluster, and throws at the first thing that must not happen. */
export class Campaign {
  readonly #turns = new Serial();
  readonly #usage: Usage[] = [];
  readonly #recoveriesMs: number[] = [];
  readonly #endings = { done: 0, 'broken off': 0 };
  readonly #tally = new Map<string, number>();
  #traffic: Traffic;
  #status: ClusterStatus;
  #faults = 0;

  constructor(
    private readonly world: World,
    private readonly say: (line: string) => void,
  ) {}

  async open(): Promise<void> {
    const { cluster, ledger } = this.world;
    for (const host of cluster.hosts) host.start();
    this.#traffic = new Traffic(cluster.hosts, ledger);
    await this.#settle();
    await this.#traffic.audit(this.#voters());
  }

  async play(round: Round): Promise<void> {
    const { faults } = round;
    const operation = operationFor(this.world, round, this.#status);
    const { cluster, ledger, elder } = this.world;
    await this.#traffic.nextRound(this.#voters()[0]);
    const request =
      operation &&
      (await (OPERATIONS[operation.kind] ?? MISTAKES[operation.kind])(
        this.world,
        this.#status,
        operation.chance,
      ));
    const ask = () => {
      const host = pick(cluster.hosts, (operation.chance * 100) % 1);
      this.say(`  ask ${host.name}: ${request.args.join(' ')}`);
      return startCommand(host, request.args);
    };
    ledger.allow(request?.rebirth);
    let command = request && ask();
    // Most faults fall into the work, and some into the request for it.
    await (faults[0].startMs % 5 === 0 ? command?.planned() : command?.underWay());

    await this.#inflict(faults, request);
    const healedMs = performance.now();

    for (let attempts = 1; ; attempts += 1) {
      if (command) await this.#awaitEnd(command);
      await this.#settle({ unless: request?.isStopped });
      if (!request?.isStopped?.(this.#status)) break;
      if (attempts === MOST_ATTEMPTS)
        throw new Error(`asking again does not help: ${this.#status.waitingFor}`);
      await delay(1000 * attempts);
      command = ask();
    }
    this.#recoveriesMs.push(performance.now() - healedMs);
    if (command?.code === 0) await cluster.until(`the effect of ${request.args.join(' ')}`, request.holds);
    if (command) {
      const ending = command.code === 0 ? 'done' : 'broken off';
      this.#count(`${operation.kind} ${ending}`);
      this.#endings[ending] += 1;
    }
    await this.#traffic.audit(this.#voters());
    this.#checkSafety();
    if (this.world.damaged.size > 0) this.#count('members damaged');
    this.world.damaged.clear();
    const usage = await until("the elder's usage", () => usageOf(elder));
    this.#usage.push(usage);
    const [own, files] = [usage['memory, its own (MB)'], usage['memory, of mapped files (MB)']];
    const { spec, epoch, leader } = this.#status;
    this.say(
      `  healthy after ${seconds(this.#recoveriesMs.at(-1))}: ${spec.memberCount} on ${spec.etcdVersion}, epoch ${epoch}, led by ${leader}; ${own.toFixed(1)} MB and ${files.toFixed(1)} of files`,
    );
  }

  async close(): Promise<void> {
    const { ledger, elder } = this.world;
    await this.#traffic.stop();
    const recoveries = this.#recoveriesMs.toSorted((a, b) => a - b);
    const flatness = judgeFlatness(this.#usage);
    for (const line of [
      [...this.#tally]
        .map(([what, count]) => `${what} ${count}`)
        .sort()
        .join(', '),
      `${ledger.acknowledged} writes acknowledged, ${ledger.underFaults} of them under faults; ${ledger.forgiven} given up by request; ${ledger.rebirths} new epochs`,
      `healthy again after ${seconds(recoveries[recoveries.length >> 1])} at the median, ${seconds(recoveries.at(-1))} at worst`,
      ...flatness.lines.map((line) => `${elder.name}: ${line}`),
    ])
      this.say(line);
    ledger.violations.push(...flatness.violations);
    if (
      ledger.acknowledged < FEWEST_WRITES_PER_FAULT * this.#faults ||
      ledger.underFaults < FEWEST_WRITES_UNDER_EACH_FAULT * this.#faults
    )
      ledger.violations.push('there was too little traffic to prove anything');
    if (this.#endings['broken off'] > this.#endings.done + FORGIVEN_COMMANDS)
      ledger.violations.push('most commands were broken off');
    this.#checkSafety();
    this.say(await judgeMirror(this.world));
    this.#checkSafety();
  }

  /** Does what status asks of an operator, but only for a member that a fault has damaged. */
  async #replaceIfAsked({ waitingFor }: ClusterStatus): Promise<void> {
    const { cluster, damaged } = this.world;
    const [, name] = LEFT_TO_OPERATOR.exec(waitingFor) ?? [];
    if (!name || !damaged.has(cluster.host(name))) return;
    this.say(`  replace ${name}, as status asks: ${waitingFor}`);
    const { code, stderr } = await cluster.ctl('member', 'replace', name, '--yes');
    if (code === 0) this.#count('damaged members replaced on request');
    else this.say(`  exit ${code}: ${stderr.replace(/\s+/g, ' ').slice(-400)}`);
  }

  async #awaitEnd(command: ReturnType<typeof startCommand>): Promise<void> {
    const hasEnded = async () => {
      if (this.#harm() || command.code !== undefined) return true;
      if (this.world.damaged.size > 0) await this.#replaceIfAsked(await this.world.cluster.status());
    };
    await until('the command to end', hasEnded, { timeoutMs: this.world.patienceMs, everyMs: 250 }).catch(
      async (error) => {
        await this.#settle({ timeoutMs: 5000 });
        throw new Error(`${error.message}, though the cluster is healthy: ${command.output}`);
      },
    );
    this.#checkSafety();
    const outcome = command.output.split(/^(?=done|failed|error|cancelled|stored)/m).at(-1);
    this.say(`  exit ${command.code}: ${outcome.replace(/\s+/g, ' ').slice(0, 400)}`);
    if (![0, 1, 4].includes(command.code)) throw new Error(`the command broke: ${command.output}`);
  }

  async #inflict(faults: PlannedFault[], request: Request | undefined): Promise<void> {
    let mayDestroy = this.#voters().length >= 3 && !request?.fragile;
    await Promise.all(
      faults.map(async (planned) => {
        const kind = FAULTS[planned.kind].destroys && !mayDestroy ? 'power-off' : planned.kind;
        mayDestroy &&= !FAULTS[kind].destroys;
        const host = this.#targetOf(planned);
        await delay(planned.startMs);
        const heal = await this.#turns.run(async () => {
          this.#checkSafety();
          this.say(`  ${kind} ${host.name} for ${seconds(planned.holdMs)}`);
          return FAULTS[kind].inject(host, this.world, planned.chance);
        });
        this.#faults += 1;
        this.#count(kind);
        this.#count(`faults in rounds begun on ${this.#status.spec.etcdVersion}:`);
        await this.world.ledger.duringFault(delay(planned.holdMs));
        await this.#turns.run(async () => heal());
      }),
    );
  }

  #targetOf({ kind, role, chance }: PlannedFault): TestHost {
    const { cluster, elder } = this.world;
    const { leader, members } = this.#status;
    const named = { leader, 'etcd-leader': members.find(({ etcdLeader }) => etcdLeader)?.name }[role];
    const choices = [
      cluster.hosts.filter(({ name }) => name === named),
      role === 'any' ? [] : this.#voters(),
      cluster.hosts,
    ].map((hosts) => hosts.filter((host) => host !== elder || !FAULTS[kind].endsDaemon));
    return pick(
      choices.find((hosts) => hosts.length > 0),
      chance,
    );
  }

  /** Healthy with nothing left to do, twice in a row, since a request that was held up may still arrive. */
  async #settle({
    timeoutMs = this.world.patienceMs,
    unless,
  }: { timeoutMs?: number; unless?: Request['isStopped'] } = {}): Promise<void> {
    let inARow = 0;
    const isSettled = (status: ClusterStatus) =>
      status.health === 'healthy' &&
      !status.waitingFor &&
      !status.operation &&
      status.members.every(({ endpoint }) => endpoint) &&
      votersOf(status).length === status.spec.memberCount;
    const check = async (status: ClusterStatus) => {
      await this.#replaceIfAsked(status);
      return (inARow = isSettled(status) ? inARow + 1 : 0) >= 2 || unless?.(status) || this.#harm();
    };
    this.#status = await this.world.cluster.until('health', check, { timeoutMs, everyMs: POLL_MS });
    this.#checkSafety();
  }

  #harm(): string | undefined {
    const { cluster, ended, ledger } = this.world;
    const crashed = cluster.hosts.find((host) => !host.isUp && !ended.has(host));
    return crashed ? `${crashed.name}'s daemon ended by itself` : ledger.violations.slice(0, 5).join('\n');
  }

  #checkSafety(): true {
    if (this.#harm()) throw new Error(this.#harm());
    return true;
  }

  #voters(): TestHost[] {
    return votersOf(this.#status).map(({ name }) => this.world.cluster.host(name));
  }

  #count(what: string): void {
    this.#tally.set(what, (this.#tally.get(what) ?? 0) + 1);
  }
}

const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;
