import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { filesOf } from './harness/damage.js';
import type { TestHost } from './harness/host.js';
import { CTL, run } from './harness/programs.js';
import { put, valuesOn } from './harness/restoring.js';
import { until } from './harness/until.js';

const [RIGHT, WRONG] = ['the value as it was written', 'the value after it was hurt'];

describe('three members that nobody looks after', function () {
  needs('etcd 3.5');
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;

  /** `status` with no option that names a daemon, as on the host itself. */
  const untilShownOn = ({ name }: TestHost, ...texts: string[]) =>
    until(
      texts.join(),
      async () => {
        const { code, stdout } = await run(CTL, [
          'status',
          `--runtime-dir=${path.join(cluster.dir, `run-${name}`)}`,
        ]);
        for (const text of texts) expect(stdout.replace(/\s+/g, ' ')).to.include(text);
        return expect(code).to.equal(3);
      },
      { everyMs: 1000 },
    );

  before(async () => {
    const env = { ETCD_EXPERIMENTAL_CORRUPT_CHECK_TIME: '1s' };
    const flags = ['--hash-check-interval=0', '--journal-interval=0', '--drill-interval=0'];
    cluster = await (await create({ version: etcdVersion('3.5'), env, flags })).start();
  });

  it("replace the one that etcd's own CORRUPT alarm is about, and take writes again", async () => {
    const [sound, , host] = cluster.hosts;
    await put(host, '/precious', RIGHT);
    await host.stop();
    const [file] = filesOf(host, 'database');
    writeFileSync(file, readFileSync(file, 'latin1').replaceAll(RIGHT, WRONG), 'latin1');
    host.start();
    await cluster.until(
      'the replacement',
      ({ lastOutcome }) => lastOutcome?.result === 'done' && lastOutcome.kind === 'replace',
    );
    await cluster.untilHealthy();
    expect((await cluster.ctl('history')).stdout.replace(/\s+/g, ' ')).to.include(
      `clearing the CORRUPT alarm: ${host.name} has left`,
    );
    await put(sound, '/after', 'the alarm');
    expect(await valuesOn(cluster.hosts, '/precious')).to.eql([RIGHT, RIGHT, RIGHT]);
    expect(readFileSync(filesOf(host, 'database', 'data-trashcan')[0], 'latin1').includes(WRONG)).to.equal(
      true,
    );
  });

  it('tell a frozen daemon from a member that is down', async () => {
    const frozen = await cluster.leader();
    frozen.daemon.kill('SIGSTOP');
    await untilShownOn(
      cluster.hosts.find((host) => host !== frozen),
      `degraded: etcd serves on ${frozen.name}, but no daemon answers there`,
      'after a SIGKILL if it is frozen',
    );
    await frozen.stop('SIGKILL');
    await untilShownOn(frozen, "this host's daemon does not answer", `etcd serves on ${frozen.name}`);
  });

  it('are seen to serve when no daemon is left', async () => {
    await Promise.all(cluster.hosts.map((host) => host.stop('SIGKILL')));
    await untilShownOn(cluster.hosts[0], 'etcd serves on etcd-a, etcd-b and etcd-c, but no daemon answers');
  });
});
