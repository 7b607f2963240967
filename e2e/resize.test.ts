import { readdirSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { commandsOf } from '../test/docs/code-blocks.js';
import { DEFAULT_ETCD } from '../test/parts/needs.js';
import { change, historyOf, refusalOf } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { EtcdFolder } from './harness/etcd-folder.js';
import { until } from './harness/until.js';
import type { Writer } from './harness/writer.js';

describe('one member and four spares, under a writer', function () {
  this.timeout(300_000);
  this.bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let folder: EtcdFolder;
  let writer: Writer;

  const listed = async () =>
    (await until('the member list', () => cluster.host('etcd-a').client().members())).sort((a, b) =>
      a.name.localeCompare(b.name),
    );
  /** etcd's own list has these voters and no other member, and each has every write so far. */
  async function expectVoters(...names: string[]) {
    await writer.progress();
    for (const name of names) expect(await writer.lostOn(cluster.host(name).client())).to.deep.equal([]);
    // A member lists what it has applied, so this comes after a linearizable read.
    expect((await listed()).map(({ name, isLearner }) => !isLearner && name)).to.deep.equal(names);
  }

  before(async () => {
    cluster = await create({ hosts: 5, memberCount: 1 });
    folder = new EtcdFolder(cluster.host('etcd-b'), []);
    folder.installFailing(DEFAULT_ETCD);
    await cluster.start();
    writer = cluster.writer({ everyMs: 100 });
  });

  it('refuse what cannot be done', async () => {
    expect(await refusalOf(cluster, ['resize', '4'], 2)).to.include('1, 3, 5 or 7');
    expect(await refusalOf(cluster, ['resize', '7'])).to.include('only 5 of 7 voters');
    expect(await refusalOf(cluster, ['member', 'replace', 'etcd-a'])).to.include('the only copy');
  });

  it('grow to three past a joiner whose etcd cannot start', async () => {
    await change(cluster, ['resize', '3']);
    await expectVoters('etcd-a', 'etcd-c', 'etcd-d');
    expect((await historyOf(cluster)).join('\n')).to.match(
      /dropping etcd-b, which could not join: .*out of luck/,
    );
  });

  it('replace a living member, and keep its data aside', async () => {
    const [, before] = await listed();
    await change(cluster, commandsOf('members.md', "Replace a member's data")[0]);
    await expectVoters('etcd-a', 'etcd-c', 'etcd-d');
    expect((await listed())[1].id).not.to.equal(before.id);
    const trash = path.join(cluster.host('etcd-c').dataDir, 'data-trashcan');
    expect(readdirSync(trash, { recursive: true }).join()).to.include('member/snap/db');
  });

  it('grow to five once that joiner is mended', async () => {
    folder.install(DEFAULT_ETCD);
    await change(cluster, commandsOf('members.md', 'Add or remove hosts')[0]);
    await expectVoters('etcd-a', 'etcd-b', 'etcd-c', 'etcd-d', 'etcd-e');
  });

  it('drop the two that are gone when the spec asks for three', async () => {
    await Promise.all(['etcd-b', 'etcd-d'].map((name) => cluster.host(name).powerOff()));
    expect((await cluster.ctl('configure-cluster', '--member-count=3')).code).to.equal(0);
    await cluster.until('the resize', ({ lastOutcome }) => lastOutcome?.message.includes('has 3 voters'));
    await expectVoters('etcd-a', 'etcd-c', 'etcd-e');
  });

  it('shrink to one, and the removed members stay out', async () => {
    await change(cluster, ['resize', '1']);
    cluster.host('etcd-b').start();
    const isOut = ({ role, state }) => role === 'none' && state === 'blank disk';
    await cluster.until('their data to be set aside', ({ members }) => members.filter(isOut).length === 3);
    await cluster.untilHealthy();
    await expectVoters('etcd-a');
  });
});
