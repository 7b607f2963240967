import { restoreIn, setAsideName } from '../../src/cluster/operations/restore/state.js';
import { REPLACE } from '../../src/cluster/operations/replace/steps.js';
import { RESIZE } from '../../src/cluster/operations/resize/steps.js';
import { rotationIn } from '../../src/cluster/operations/rotate-ca/state.js';
import { propose, proposeCancel } from '../../src/cluster/operations/table.js';
import { UPGRADE } from '../../src/cluster/operations/upgrade/request.js';
import { proposeRenewal, ROTATE_CA } from '../../src/cluster/operations/rotate-ca/request.js';
import { DEFRAG } from '../../src/cluster/operations/defrag/request.js';
import { explain } from '../../src/runtime/errors.js';
import { deleteCommand, listCommands } from '../../src/store/commands.js';
import { writePause } from '../../src/store/control-files.js';
import type { Write } from './checks/ledger.js';
import { checkRestored } from './checks/prefixes.js';
import { ARCHIVE_FAULTS, FAULTS, type Strike } from './faults.js';
import { askForPrefix } from './seams/backup-calls.js';
import { VERSIONS } from './setting.js';
import type { World } from './world.js';

/** Mostly a near one: a long path costs much time and shows little more. */
function otherVersion({ chance, operator }: World): string {
  const at = VERSIONS.indexOf(operator.spec.etcdVersion);
  const reach = chance.odds(0.85) ? 2 : VERSIONS.length;
  const choices = VERSIONS.filter((_version, index) => index !== at && Math.abs(index - at) <= reach);
  return chance.pick(choices);
}

const onDuty = ({ hosts }: World) => hosts.find(({ daemon }) => daemon?.duty?.runner.facts());

/** What an operator may do at any time. Each is told in the trace by its name. */
export const REQUESTS: Record<string, (strike: Strike) => void> = {
  'pauses repair'({ world, mend }) {
    void writePause(world.bucket, true);
    mend(() => void writePause(world.bucket, false));
  },
  'writes another member count into the spec'({ world: { operator, chance, hosts, ledger } }) {
    if (ledger.newest) operator.configure({ memberCount: chance.between(1, hosts.length) });
  },
  'writes another version into the spec': ({ world }) =>
    world.operator.configure({ etcdVersion: otherVersion(world) }),
  'asks for another version'({ world }) {
    const version = otherVersion(world);
    world.operator.ask((cluster) => propose(UPGRADE, cluster, version));
  },
  'asks for another size'({ world: { operator, chance, hosts } }) {
    const size = chance.pick([1, 3, 5].filter((each) => each <= hosts.length));
    operator.ask((cluster) => propose(RESIZE, cluster, size));
  },
  'has a member replaced': ({ world, host }) =>
    world.operator.ask((cluster) => propose(REPLACE, cluster, host.name)),
  'has a member replaced, and then another fails'(strike) {
    const { world, host } = strike;
    const other = world.chance.pick(world.hosts);
    REQUESTS['has a member replaced'](strike);
    if (other === host) return;
    world.scheduler.after(world.chance.between(200, 800), () => {
      world.upset();
      FAULTS[world.chance.pick(['etcd is paused', 'etcd falls behind'])]({ ...strike, host: other });
    });
  },
  'restores a backup'({ world: { operator, chance } }) {
    operator.restore({ name: chance.pick(operator.backups) ?? 'latest' });
  },
  'restores after most hosts are destroyed, and only then declares them lost'(strike) {
    const { operator, scheduler, chance } = strike.world;
    strike.world.upset();
    FAULTS['most hosts are destroyed'](strike);
    scheduler.after(2600, () => operator.restore({ name: 'latest' }, undefined, { declaresLost: false }));
    scheduler.after(chance.between(4000, 7000), () => operator.declareLost());
  },
  'restores on the one host that still reaches the store, and nobody else'({ world, host }) {
    const { network, operator, scheduler } = world;
    const others = world.hosts.filter((other) => other !== host);
    const both = { ports: 'both', onlyDialling: false } as const;
    const cuts = others.flatMap((other) => [
      { from: host, to: other, ...both },
      { from: other, to: host, ...both },
    ]);
    network.cuts = [...network.cuts, ...cuts];
    for (const other of others) other.storeFault = 'refuses';
    world.upset();
    scheduler.after(3000, () => {
      operator.seat = host;
      operator.restore({ name: operator.backups.at(-1) ?? 'latest' });
      operator.seat = undefined;
    });
    scheduler.after(18_000, () => {
      network.cuts = network.cuts.filter((cut) => !cuts.includes(cut));
      for (const other of others) other.storeFault = undefined;
      world.upset();
    });
  },
  'queues a restore in the store, and may think better of it'({
    world: { operator, chance, scheduler, bucket },
  }) {
    operator.queueRestore(chance.pick(operator.backups));
    if (chance.odds(0.8)) return;
    scheduler.after(chance.spread(5, 2000), async () => {
      for (const { key } of (await listCommands(bucket)).commands) await deleteCommand(bucket, key);
    });
  },
  'restores data that was set aside'({ world: { operator }, host }) {
    const token = host.disk.trash.at(-1)?.token;
    if (token) operator.restore({ name: setAsideName(token) });
  },
  'asks to recover': ({ world }) => world.operator.recover(),
  'loses most hosts, and the survivor turns into an older copy during the recovery'(strike) {
    const { world, host, mend } = strike;
    const copy = host.disk.clone();
    const watch = (looksLeft: number) => {
      const operation = restoreIn(world.operator.record);
      const isRecovering = operation && operation.oldToken === copy.data?.token;
      if (!isRecovering || operation.phase !== 'preparing' || host.destroyed)
        return void (looksLeft > 0 && world.scheduler.after(100, () => watch(looksLeft - 1)));
      world.trace('FAULT', `${host.name}: the disk is replaced by the copy`);
      world.upset();
      host.powerOff();
      host.disk = copy;
      host.start();
    };
    mend(() => {
      FAULTS['most hosts are destroyed'](strike);
      watch(150);
    });
  },
  'has the members defragmented'({ world: { operator, chance } }) {
    const compact = chance.odds(0.5);
    operator.ask((cluster) => propose(DEFRAG, cluster, { compact }));
  },
  'has the certificates renewed': ({ world }) => world.operator.ask(proposeRenewal),
  'starts to rotate the CAs, or finishes'({ world: { operator } }) {
    if (rotationIn(operator.record)) operator.finishRotation();
    else operator.ask((cluster) => propose(ROTATE_CA, cluster, { names: [], validityMs: 1e11 }));
  },
  'starts an import': ({ world }) => world.operator.startImport(),
  cancels: ({ world }) => world.operator.ask(proposeCancel),
  "changes etcd's settings on every host"({ world }) {
    world.upset();
    for (const host of world.hosts) {
      host.settings += 1;
      if (!host.daemon) continue;
      host.killDaemon();
      host.start();
    }
  },
  'updates etcd-manager on some hosts, and may go back on one'({ world, host }) {
    const { chance, scheduler, hosts } = world;
    const level = Math.max(...hosts.map((each) => each.level)) + 1;
    for (const each of hosts.filter((other) => other === host || chance.odds(0.6)))
      scheduler.after(chance.between(0, 4000), () => void world.operator.install(each, level));
    if (chance.odds(0.3))
      scheduler.after(chance.between(4000, 6000), () => void world.operator.install(host, level - 1));
  },
  'takes a backup'({ world, host }) {
    const { daemon } = onDuty(world) ?? host;
    daemon?.work.backUp().catch(() => {});
  },
};

/** For the runs in which the daemons keep a journal. */
export const ARCHIVE_REQUESTS: typeof REQUESTS = {
  'restores to a revision'({ world }) {
    const { entry, token } = world.chance.pick(world.ledger.writes.slice(-20)) ?? {};
    if (!entry) return;
    world.operator.restore({ toRevision: BigInt(entry.revision) }, ({ revision, exact, lineage }) => {
      // After the loss of the record, two epochs may have used the same revision.
      const isOurs = lineage.token === token || world.epochs.wasRecordLost;
      if (Number(revision) !== entry.revision || !exact || !isOurs)
        world.fail(
          'rule 6',
          `revision ${entry.revision} of ${token} is taken for ${revision} of ${lineage.token}`,
        );
    });
  },
  'restores to a time'({ world }) {
    const { ledger, chance, operator, hosts } = world;
    const timeMs = chance.pick(ledger.writes.slice(-20))?.wallMs;
    if (!timeMs) return;
    operator.restore({ toTime: new Date(timeMs).toISOString() }, ({ revision, lineage }) => {
      const isLate = (write: Write) =>
        write.token === lineage.token && write.entry.revision <= revision && write.wallMs > timeMs;
      if (hosts.every((host) => !host.wasClockWrong) && ledger.writes.some(isLate))
        world.fail('rule 6', `a restore to a time takes revision ${revision}, which was written later`);
    });
  },
  'restores an old backup, which then expires'(strike) {
    const { operator, chance, scheduler } = strike.world;
    operator.restore({ name: chance.pick(operator.backups) ?? 'latest' });
    scheduler.after(chance.between(300, 1500), () => ARCHIVE_FAULTS['hours or days pass'](strike));
  },
  'restores the keys under a prefix'({ world }) {
    const { archive, chance, ledger } = world;
    const host = onDuty(world);
    const backup = chance.pick(archive.backups);
    const write = chance.pick(ledger.writes.slice(-20));
    if (!host || !backup || !write) return;
    const { daemon } = host;
    const token = host.disk.data?.token;
    // After the loss of the record, two epochs may have used the same revision.
    const [target, entry] =
      chance.odds(0.5) || world.epochs.wasRecordLost
        ? [backup.name, backup.entry]
        : [String(write.entry.revision), write.entry];
    daemon.life
      .later(1, () => askForPrefix(daemon, host.name, target))
      .then((outcome) => {
        if (!outcome) return;
        world.seen.add(`restore --prefix: done${outcome.newer > 0 ? ', sparing a newer key' : ''}`);
        // The member that was asked may have been replaced meanwhile.
        const heads = world.hosts.flatMap(({ disk }) =>
          disk.data && disk.data.token === token ? [disk.data.head] : [],
        );
        const [live] = heads.sort((a, b) => b.index - a.index);
        if (live) checkRestored(world, live, entry, outcome.safetyBackup);
      })
      .catch((error) => world.trace('OPERATOR', `is told: ${explain(world.expected(error))}`));
  },
  'verifies a backup'({ world }) {
    const daemon = onDuty(world)?.daemon;
    const name = world.chance.odds(0.3) ? world.chance.pick(world.operator.backups) : undefined;
    daemon?.life.later(1, () => daemon.duty.runner.drillNow(name)).catch(() => {});
  },
  'restores the latest moment': ({ world }) => world.operator.restoreLatest(),
  'loses most hosts while the survivor is behind'(strike) {
    const { world, host } = strike;
    const { etcd } = host;
    if (!etcd) return;
    etcd.frozen = true;
    world.upset();
    world.scheduler.after(3000, () => {
      world.upset();
      FAULTS['most hosts are destroyed'](strike);
      etcd.frozen = false;
    });
  },
  'uploads an old snapshot'({ world: { ledger, chance }, host }) {
    const entry = chance.pick(ledger.writes)?.entry;
    if (entry) host.daemon?.work.storeSnapshot(entry, 'uploaded').catch(() => {});
  },
};
