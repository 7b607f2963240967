import { buffer } from 'node:stream/consumers';
import { Readable } from 'node:stream';
import { renameSync, rmSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { backupKey } from '../../src/archive/names.js';
import { BEAT_MS } from '../../src/cluster/ownership.js';
import type { TestHost } from '../harness/host.js';
import { backUp } from '../harness/restoring.js';
import { copyOf, type Objects } from './mirror.js';
import { votersOf, type Prepare, type Request } from './operations.js';
import { execute, type World } from './world.js';
import path from 'node:path';

/** With the daemons held still, as if it had happened at once. */
async function replaceStore({ cluster }: World, objects: Objects): Promise<void> {
  await whileFrozen(
    cluster.hosts.map(({ daemon }) => daemon.pid),
    async () => {
      await cluster.store.delete([...(await copyOf(cluster.store)).keys()]);
      for (const [key, body] of objects) await cluster.store.upload(key, Readable.from([body]));
    },
  );
}

async function whileFrozen<T>(pids: number[], work: () => Promise<T>): Promise<T> {
  for (const pid of pids) process.kill(pid, 'SIGSTOP');
  return work().finally(() => pids.forEach((pid) => process.kill(pid, 'SIGCONT')));
}

/** Once the status claims that the present can be restored, `restore latest` must deliver it. */
async function restoreLatest({ cluster }: World): Promise<Request> {
  const { revision } = await cluster.untilHealthy();
  const { epoch } = await cluster.until(
    'the journal',
    ({ journal }) => journal?.restorableToRevision > revision,
  );
  return {
    args: ['restore', 'latest', '--yes'],
    rebirth: { keepsUpTo: revision },
    holds: (after) => after.epoch > epoch,
  };
}

/** An operator's mistakes. Each is made on a healthy cluster, and the restore that follows meets the round's faults. */
export const MISTAKES: Record<string, Prepare> = {
  async 'second-hosts'(world, _before, chance) {
    const twin = await world.cluster.twin({ sharesCas: chance < 0.5 });
    for (const host of twin.hosts) host.start();
    await twin.until('their leader', ({ leader }) => leader, { timeoutMs: world.patienceMs, everyMs: 1000 });
    const { code, stderr } = await twin.ctl('restore', 'latest', '--yes');
    await Promise.all(twin.hosts.map((host) => host.powerOff()));
    if (code === 0 || !stderr.includes('living'))
      throw new Error(`a second set of hosts was not refused: ${stderr}`);
    return restoreLatest(world);
  },

  async 'disks-rolled-back'(world, before) {
    const { cluster, ledger } = world;
    const voters = votersOf(before).map(({ name }) => cluster.host(name));
    const dataOf = (host: TestHost) => path.join(host.dataDir, 'data');
    const goBack = await whileFrozen(
      voters.map((host) => host.etcdPid()),
      async () => {
        for (const host of voters)
          await execute('cp', '-a', '--sparse=always', dataOf(host), `${dataOf(host)}.copy`);
        return ledger.mark();
      },
    );
    await cluster.until(
      'later writes in the journal',
      ({ journal }) => journal?.restorableToRevision > before.revision + 100n,
    );
    await whileFrozen(
      voters.map(({ daemon }) => daemon.pid),
      async () => {
        for (const host of voters) process.kill(host.etcdPid(), 'SIGKILL');
        await delay(2500);
        for (const host of voters) {
          rmSync(dataOf(host), { recursive: true });
          renameSync(`${dataOf(host)}.copy`, dataOf(host));
        }
        goBack();
      },
    );
    await cluster.until('a new history', ({ epoch }) => epoch > before.epoch);
    return restoreLatest(world);
  },

  async 'store-emptied'(world) {
    await replaceStore(world, new Map());
    return restoreLatest(world);
  },

  async 'store-rolled-back'(world) {
    const copy = await copyOf(world.cluster.store);
    await delay(12_000);
    await replaceStore(world, copy);
    // Until its next heartbeat, a daemon cannot know.
    await delay(2 * BEAT_MS);
    return restoreLatest(world);
  },

  async 'backup-damaged'(world) {
    const { cluster } = world;
    await backUp(cluster);
    const key = backupKey(await backUp(cluster), 'encrypted');
    const body = await buffer((await cluster.store.download(key)).body);
    body[body.length >> 1] ^= 1;
    await cluster.store.upload(key, Readable.from([body]));
    return restoreLatest(world);
  },
};
