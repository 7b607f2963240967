import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { exclusiveIn } from '../src/cluster/operations/entry.js';
import { restoreIn } from '../src/cluster/operations/restore/state.js';
import { listCommands } from '../src/store/commands.js';
import { RECORD_KEY } from '../src/store/record-object.js';
import { startMinio } from '../test/parts/minio.js';
import { needs } from '../test/parts/needs.js';
import { startS3Front } from '../test/store/s3-front.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { backUp, ctlJson, put, recordOf, valuesOn } from './harness/restoring.js';
import { FILE_STORE_FAULTS } from './harness/store-bed.js';
import { until } from './harness/until.js';

const PHASES = ['gathering', 'preparing', 'staging', 'retiring', 'opening'];

/** Shown each version of the record, it kills the leader and a follower once in each phase, and starts them again. */
function killerOf(cluster: TestCluster) {
  const phases: string[] = [];
  const restarts: Promise<unknown>[] = [];
  function see(record) {
    const [operation, { leader }] = [restoreIn(record), record];
    if (operation?.kind !== 'restore' || phases.includes(operation.phase)) return;
    const followers = cluster.hosts.filter(({ name }) => name !== leader);
    const victims = [cluster.host(leader), followers[phases.push(operation.phase) % followers.length]];
    for (const host of victims.filter(({ isUp }) => isUp))
      restarts.push(host.stop('SIGKILL').then(() => host.isUp || host.start()));
  }
  return { phases, see, settled: () => Promise.all(restarts) };
}

async function untilEpoch(cluster: TestCluster, epoch: number) {
  await until(
    'the restore to end',
    async () => {
      const record = await recordOf(cluster);
      return record.outcomes.at(-1)?.result === 'failed' || (record.epoch >= epoch && !exclusiveIn(record));
    },
    { timeoutMs: 240_000 },
  );
  expect((await recordOf(cluster)).outcomes.at(-1)).to.include({ result: 'done' });
  return cluster.untilHealthy();
}

describe('a restore whose leader and a follower are killed in each phase', function () {
  needs('minio');
  this.timeout(400_000);
  const create = useClusters();

  it('runs a queued command once, from MinIO', async () => {
    const minio = await startMinio();
    const front = await startS3Front(minio.endpoint);
    const env = { ...minio.env, S3_ENDPOINT: front.endpoint };
    const cluster = await create({ storeUrl: `s3://${await minio.bucket()}/main`, env });
    cluster.onClose(() => (front.stop(), minio.stop()));
    await cluster.start();
    await put(cluster.hosts[0], 'state', 'backed up');
    const name = await backUp(cluster);
    await put(cluster.hosts[0], 'state', 'later');

    const killer = killerOf(cluster);
    front.intercept = (request, response) => {
      if (request.method !== 'PUT' || !request.url.includes(RECORD_KEY)) return;
      let body = '';
      request.on('data', (chunk) => (body += chunk));
      // The version is in the store, and its writer dies before it hears so.
      const writeHead = response.writeHead.bind(response);
      response.writeHead = (code, headers) => {
        if (code === 200) killer.see(JSON.parse(body.slice(body.indexOf('{'), body.lastIndexOf('}') + 1)));
        return writeHead(code, headers);
      };
    };
    expect((await cluster.ctl('restore-backup', name)).code).to.equal(0);
    await untilEpoch(cluster, 2);
    expect(killer.phases).to.eql(PHASES);
    expect(await valuesOn(cluster.hosts, 'state')).to.eql(Array(3).fill('backed up'));
    await until('the command to go', async () => (await listCommands(cluster.store)).commands.length === 0);
    const record = await recordOf(cluster);
    expect([record.epoch, exclusiveIn(record)]).to.eql([2, undefined]);
  });

  it('undoes an earlier one with every write, from the file store', async () => {
    const cluster = await create();
    const phasesDir = path.join(cluster.dir, 'phases');
    const RECORD_FILE = path.join(cluster.storeDir, RECORD_KEY);
    for (const host of cluster.hosts) host.env = { ...FILE_STORE_FAULTS, RECORD_FILE, PHASES_DIR: phasesDir };
    await cluster.start();
    const name = await backUp(cluster);
    const writer = cluster.writer();
    await writer.progress();
    const { outcome } = await ctlJson(cluster, 'restore', name, '--yes');
    await writer.progress();
    await writer.stop();
    const undo = /restore (set-aside-\S+)`/.exec(outcome.advice.join())[1];
    const [ofOldEpoch, ofNewEpoch] = [true, false].map((isOld) =>
      writer.acknowledged.filter(({ revision }) => revision < 10n ** 9n === isOld).map(({ key }) => key),
    );
    expect(await writer.lostOn(cluster.hosts[0].client())).to.eql(ofOldEpoch);
    const { revision } = await cluster.untilHealthy();

    const killer = killerOf(cluster);
    mkdirSync(phasesDir);
    const look = () => {
      for (const phase of readdirSync(phasesDir)) {
        // It is empty for a moment, as it is written.
        const text = readFileSync(path.join(phasesDir, phase), 'utf8');
        if (text) killer.see(JSON.parse(text));
      }
    };
    const looking = setInterval(look, 50);
    cluster.onClose(() => clearInterval(looking));
    const asking = cluster.ctl('restore', undo, '--yes');
    const after = await untilEpoch(cluster, 3);
    await Promise.all([asking, killer.settled()]);
    expect(killer.phases).to.eql(PHASES.toSpliced(1, 0, 'reading'));
    expect(after.revision >= revision + 10n ** 9n).to.equal(true);
    for (const host of cluster.hosts) expect(await writer.lostOn(host.client())).to.eql(ofNewEpoch);
  });
});
