import { readFileSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { useClusters } from './harness/cluster.js';

describe('the main and events daemons of one host', function () {
  needs('etcd 3.4', 'etcd 3.5');
  this.timeout(300_000);
  const create = useClusters();

  it('keep a block each in the hosts file through kills, and write only what changes', async () => {
    const clusters = {
      main: await create({ hosts: 1, version: etcdVersion('3.5') }),
      events: await create({ hosts: 1, version: etcdVersion('3.4') }),
    };
    const both = Object.values(clusters);
    const file = path.join(clusters.main.dir, 'shared-hosts');
    const theirs = '127.0.0.1 localhost\n# a comment\n10.1.1.1 bastion\n';
    writeFileSync(file, theirs);
    for (const [name, { hosts }] of Object.entries(clusters))
      hosts[0].flags = [`--cluster-name=${name}`, `--dns-suffix=${name}.test`, `--hosts-file=${file}`];
    await Promise.all(both.map((cluster) => cluster.start()));
    const writers = both.map((cluster) => cluster.writer());

    const text = readFileSync(file, 'utf8');
    expect(text.startsWith(theirs), text).to.equal(true);
    for (const [name, { hosts }] of Object.entries(clusters))
      expect(text).to.match(
        new RegExp(`^# Begin.*\\n${hosts[0].address}\\tetcd-a.${name}.test\\n# End`, 'm'),
      );

    const { mtimeMs } = statSync(file);
    await Promise.all(writers.map((writer) => writer.progress()));
    await Promise.all(both.map((cluster) => cluster.hosts[0].stop('SIGKILL').then(() => cluster.start())));
    expect(statSync(file).mtimeMs).to.equal(mtimeMs);
    await Promise.all(writers.map((writer) => writer.verify()));
  });
});
