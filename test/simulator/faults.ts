import { PROMISE_MS } from '../../src/election/timing.js';
import { CREATED_MARKER_KEY, SPEC_KEY } from '../../src/store/control-files.js';
import { RECORD_KEY } from '../../src/store/record-object.js';
import { votersOf } from './etcd/data.js';
import { BYTES_PER_REVISION, QUOTA_BYTES } from './etcd/database.js';
import type { Host } from './host.js';
import type { Cut } from './seams/network.js';
import { Disk } from './seams/volume.js';
import { VERSIONS } from './setting.js';
import type { World } from './world.js';

/** What a fault has to work with. */
export interface Strike {
  world: World;
  host: Host;
  forMs: number;
  /** Notes how to mend it, which is done after `forMs` or when everything is healed. */
  mend(undo: () => void): void;
}

function restart({ host, mend }: Strike): void {
  mend(() => host.start());
}

function powerCycle(strike: Strike): void {
  strike.host.powerOff();
  restart(strike);
}

function wipe(strike: Strike): void {
  powerCycle(strike);
  strike.host.disk = new Disk(strike.world.chance.token());
}

function breakFiles({ host }: Strike): void {
  if (host.disk.entering || !host.disk.data) return;
  host.disk.data.broken = true;
  host.killEtcd('walpb: crc mismatch');
}

function cut({ world: { network }, mend }: Strike, cuts: Cut[]): void {
  network.cuts = [...network.cuts, ...cuts];
  mend(() => (network.cuts = network.cuts.filter((each) => !cuts.includes(each))));
}

function between(side: Host[], { hosts, chance }: World, bothWays: boolean): Cut[] {
  const ports = chance.pick(['both', 'both', 'daemon', 'etcd'] as const);
  const onlyDialling = !bothWays && chance.odds(0.5);
  const isOutward = chance.odds(0.5);
  return side.flatMap((inside) =>
    hosts
      .filter((host) => !side.includes(host))
      .flatMap((outside) => [
        ...(bothWays || isOutward ? [{ from: inside, to: outside, ports, onlyDialling }] : []),
        ...(bothWays || !isOutward ? [{ from: outside, to: inside, ports, onlyDialling }] : []),
      ]),
  );
}

function freezeEtcd({ host: { etcd }, mend }: Strike): void {
  if (!etcd) return;
  etcd.frozen = true;
  mend(() => (etcd.frozen = false));
}

function fallBehind({ world, host: { etcd }, mend }: Strike): void {
  if (!etcd?.ready || etcd.stuckAt) return;
  etcd.stuckAt = etcd.applied;
  for (const other of world.raft.processes) world.ledger.write(other, 2000);
  mend(() => (etcd.stuckAt = undefined));
}

function pauseDaemon({ world, host, forMs }: Strike): void {
  const life = host.daemon?.life;
  if (life) life.pausedUntilMs = Math.max(life.pausedUntilMs, world.scheduler.nowMs + forMs);
}

function deleteControlFiles({ world }: Strike, keys: string[]): void {
  for (const key of keys) world.bucket.objects.delete(key);
  if (!keys.includes(RECORD_KEY)) return;
  world.leadership.stored = undefined;
  world.epochs.recordWasDeleted = true;
}

/** Each is told in the trace by its name, followed by the host that it struck. */
export const FAULTS: Record<string, (strike: Strike) => void> = {
  'the daemon is killed'(strike) {
    strike.host.killDaemon();
    restart(strike);
  },
  'the daemon is stopped'({ world, host, mend }) {
    void host.stopDaemon(world.chance.pick(['with-etcd', 'leave-etcd']));
    mend(() => {
      if (host.daemon?.stopping) host.killDaemon();
      host.start();
    });
  },
  'the power is cut': powerCycle,
  'the power is cut everywhere'(strike) {
    for (const host of strike.world.hosts) powerCycle({ ...strike, host });
  },
  'etcd is killed': ({ host }) => host.killEtcd('SIGKILL'),
  'the daemon is paused': pauseDaemon,
  'etcd is paused': freezeEtcd,
  'the machine is frozen, clock and all'(strike) {
    const { world, host, forMs } = strike;
    const life = host.daemon?.life;
    if (!life || life.paused) return;
    pauseDaemon(strike);
    freezeEtcd(strike);
    life.missedMs += forMs;
    world.leadership.doubtLeasesFor(forMs + PROMISE_MS);
  },
  'etcd falls behind': fallBehind,
  'clients fill the database'({ world, host: { etcd } }) {
    if (etcd) world.ledger.write(etcd, QUOTA_BYTES / BYTES_PER_REVISION);
  },
  'its data silently diverges'({ world: { setting, hosts }, host: { etcd } }) {
    const isFirst = !hosts.some(({ disk }) => disk.data?.damage);
    if (setting.hashIntervalMs && isFirst && etcd?.answers && etcd.applied.members.length > 2)
      etcd.data.damage = 1;
  },
  'a partition cuts it off'(strike) {
    const { world, host } = strike;
    const side = world.chance.odds(0.3) ? [host, world.chance.pick(world.hosts)] : [host];
    cut(strike, between(side, world, true));
  },
  'a one-way partition cuts it off': (strike) => cut(strike, between([strike.host], strike.world, false)),
  'one of its links breaks'(strike) {
    const other = strike.world.chance.pick(strike.world.hosts);
    const cuts = between([strike.host], strike.world, true);
    cut(
      strike,
      cuts.filter(({ from, to }) => from === other || to === other),
    );
  },
  'messages are lost or late everywhere'({ world: { network, chance }, mend }) {
    network.noise = chance.pick([0.03, 0.1, 0.2]);
    mend(() => (network.noise = 0));
  },
  'discovery gives it a short list'(strike) {
    const { world, host, mend } = strike;
    host.killDaemon();
    for (const { name } of world.hosts) if (world.chance.odds(0.7)) host.undiscovered.add(name);
    // Otherwise the others' calls soon fill the list.
    if (world.chance.odds(0.5)) cut(strike, between([host], world, true));
    host.start();
    mend(() => {
      host.undiscovered.clear();
      host.daemon?.node.peersChanged();
    });
  },
  'the disk is replaced by a blank one': wipe,
  'the disk is replaced, and the joiner falls behind'(strike) {
    const { world, host } = strike;
    wipe(strike);
    host.onEtcdReady = () => {
      world.upset();
      fallBehind(strike);
    };
  },
  'the next data that it stages is wrong': ({ host }) => (host.stagesWrongly = true),
  'the host is destroyed'({ world, host }) {
    host.powerOff();
    host.disk = new Disk(world.chance.token());
    host.destroyed = true;
  },
  'most hosts are destroyed'(strike) {
    const { chance, hosts } = strike.world;
    for (const host of hosts)
      if (host !== strike.host && chance.odds(0.8)) FAULTS['the host is destroyed']({ ...strike, host });
  },
  "etcd's data directory is deleted"({ host }) {
    if (host.disk.entering) return;
    host.killEtcd('its files are gone');
    host.disk.data = undefined;
  },
  "etcd's files are damaged": breakFiles,
  "the disk damages etcd's files, and the next member's too"(strike) {
    const { world, host } = strike;
    const { disk } = host;
    const { data } = disk;
    breakFiles(strike);
    const again = (looks: number) => {
      if (looks === 0 || host.disk !== disk || !data?.broken) return;
      const isNext = disk.data !== data && disk.data?.token === data.token;
      if (!isNext || !votersOf(disk.data.head).some(({ id }) => id === disk.data.memberId))
        return void world.scheduler.after(100, () => again(looks - 1));
      world.trace('FAULT', `${host.name}: its files are damaged again`);
      world.upset();
      breakFiles(strike);
    };
    again(300);
  },
  'the disk is snapshotted, to be replaced by the copy'({ host, mend }) {
    const copy = host.disk.clone();
    mend(() => {
      if (host.destroyed) return;
      host.powerOff();
      host.disk = copy;
      host.start();
    });
  },
  'the disk gives errors'({ world, host, mend }) {
    host.diskFails = true;
    host.diskFailures += 1;
    if (world.chance.odds(0.5)) host.killEtcd('input/output error');
    mend(() => (host.diskFails = false));
  },
  'every version of etcd but its own fails to start'({ host, mend }) {
    host.failingVersions = VERSIONS.filter((version) => version !== host.disk.membership?.etcdVersion);
    mend(() => (host.failingVersions = []));
  },
  'the store fails'({ world: { chance, hosts }, host, mend }) {
    const fault = chance.pick(['refuses', 'hangs', 'flaky', 'flaky'] as const);
    for (const each of chance.odds(0.5) ? hosts : [host]) {
      each.storeFault = fault;
      mend(() => (each.storeFault = undefined));
    }
  },
  'a control file is deleted': (strike) =>
    deleteControlFiles(strike, [
      strike.world.chance.pick([RECORD_KEY, RECORD_KEY, CREATED_MARKER_KEY, SPEC_KEY]),
    ]),
  'the record and the marker are deleted': (strike) =>
    deleteControlFiles(strike, [RECORD_KEY, CREATED_MARKER_KEY]),
  'the record is deleted, and every disk replaced'(strike) {
    deleteControlFiles(
      strike,
      strike.world.chance.odds(0.5) ? [RECORD_KEY] : [RECORD_KEY, CREATED_MARKER_KEY],
    );
    for (const host of strike.world.hosts) wipe({ ...strike, host });
  },
  'while it is down, the store is emptied and every other disk replaced'(strike) {
    const { bucket, hosts, archive } = strike.world;
    archive.wasTamperedWith = true;
    deleteControlFiles(
      strike,
      [RECORD_KEY, ...bucket.objects.keys()].filter((key) => key !== SPEC_KEY),
    );
    powerCycle(strike);
    for (const host of hosts) {
      if (host === strike.host) continue;
      wipe({ ...strike, host });
      host.start();
    }
  },
  'the clock jumps'({ world: { chance }, host }) {
    host.wasClockWrong = true;
    host.stepClock(chance.pick([-1, 1]) * chance.spread(1000, 30 * 86_400_000));
  },
  'it moves to a new address'(strike) {
    powerCycle(strike);
    strike.host.moveToNewAddress();
  },
};

/** For the runs in which the daemons keep a journal. */
export const ARCHIVE_FAULTS: typeof FAULTS = {
  'hours or days pass'({ world }) {
    const skippedMs = world.chance.spread(20 * 60_000, 10 * 86_400_000);
    world.skippedMs += skippedMs;
    world.trace('FAULT', `it is ${new Date(world.wallMs).toISOString()}`);
    for (const host of world.hosts) {
      host.stepClock(skippedMs);
      // It looks at the clock once a minute.
      host.daemon?.life.after(0, () => host.daemon.duty.runner.wake());
    }
  },
  'clients compact the history'({ world: { raft, chance, scheduler }, forMs }) {
    scheduler.after(chance.between(0, forMs), () => {
      const process = raft.processes.find((each) => raft.serves(each) && !each.launch.quarantined);
      if (process) raft.commit(process.leader, { compacted: process.data.head.revision });
    });
  },
  'the daemon that writes the journal is killed'(strike) {
    const host = strike.world.hosts.find(({ daemon }) => daemon?.duty.runner.facts());
    if (host) FAULTS['the daemon is killed']({ ...strike, host });
  },
  'a segment of the journal is deleted'({ world: { archive, bucket, chance } }) {
    const segment = chance.pick(archive.segments);
    if (bucket.objects.delete(segment?.key)) archive.wasTamperedWith = true;
  },
};
