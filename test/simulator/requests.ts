import { proposeRestore } from '../../src/cluster/restore/request.js';
import { proposeReplacement } from '../../src/cluster/rolling/replace.js';
import { proposeResize } from '../../src/cluster/rolling/resize.js';
import { proposeUpgrade } from '../../src/cluster/rolling/upgrade-request.js';
import { proposeCancel } from '../../src/cluster/rules/cancel.js';
import { proposeRenewal, proposeRotation } from '../../src/cluster/upkeep/certificate-requests.js';
import { proposeDefrag } from '../../src/cluster/upkeep/defrag-request.js';
import { writePause } from '../../src/store/control-files.js';
import type { Strike } from './faults.js';
import { VERSIONS } from './setting.js';
import type { World } from './world.js';

/** Mostly a near one: a long path costs much time and shows little more. */
function otherVersion({ chance, operator }: World): string {
  const at = VERSIONS.indexOf(operator.spec.etcdVersion);
  const reach = chance.odds(0.85) ? 2 : VERSIONS.length;
  const choices = VERSIONS.filter((_version, index) => index !== at && Math.abs(index - at) <= reach);
  return chance.pick(choices);
}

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
    world.operator.ask((cluster) => proposeUpgrade(cluster, version));
  },
  'asks for another size'({ world: { operator, chance, hosts } }) {
    const size = chance.pick([1, 3, 5].filter((each) => each <= hosts.length));
    operator.ask((cluster) => proposeResize(cluster, size));
  },
  'has a member replaced': ({ world, host }) =>
    world.operator.ask((cluster) => proposeReplacement(cluster, host.name)),
  'restores a backup': ({ world: { operator, chance } }) => operator.restore(chance.pick(operator.backups)),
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
      operator.restore(operator.backups.at(-1));
      operator.seat = undefined;
    });
    scheduler.after(18_000, () => {
      network.cuts = network.cuts.filter((cut) => !cuts.includes(cut));
      for (const other of others) other.storeFault = undefined;
      world.upset();
    });
  },
  'queues a restore in the store': ({ world: { operator, chance } }) =>
    operator.queueRestore(chance.pick(operator.backups)),
  'restores data that was set aside'({ world: { operator }, host }) {
    const token = host.disk.trash.at(-1)?.token;
    if (token)
      operator.goBack((cluster, lost) => proposeRestore(cluster, { source: { setAside: token }, lost }));
  },
  'asks to recover': ({ world }) => world.operator.recover(),
  'has the members defragmented'({ world: { operator, chance } }) {
    const compact = chance.odds(0.5);
    operator.ask((cluster) => proposeDefrag(cluster, { compact }));
  },
  'has the certificates renewed': ({ world }) => world.operator.ask(proposeRenewal),
  'starts to rotate the CAs, or finishes'({ world: { operator } }) {
    if (operator.record?.rotation) operator.finishRotation();
    else operator.ask((cluster) => proposeRotation(cluster, { names: [], validityMs: 1e11 }));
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
  'takes a backup'({ host }) {
    host.daemon?.work.backUp().catch(() => {});
  },
};
