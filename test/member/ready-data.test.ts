import { execFileSync } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { expect } from 'chai';
import { until } from '../../e2e/harness/until.js';
import { READY_DATA } from '../../src/cluster/operations/upgrade/state.js';
import { writeSnapshotFile } from '../../src/snapshot/snapshot-file.js';
import { DiskEtcdFiles } from '../../src/member/etcd-files.js';
import { Jobs } from '../../src/member/jobs.js';
import { readyData } from '../../src/member/ready-data.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { v2Request } from '../etcd/v2-api.js';
import { etcdVersion, needs, partPath } from '../parts/needs.js';
import { startPlainEtcd, testBinaries, type PlainEtcd, type PlainMember } from '../parts/plain-etcd.js';

const NEWEST = etcdVersion('3.5');

describe("getting a member's data ready for the next etcd", function () {
  needs('etcd 3.4.23', 'etcd 3.5.16', 'etcd ~3.5.26');
  this.timeout(240_000);
  let etcd: PlainEtcd;
  let variables: Record<string, string>;
  beforeEach(() => (variables = { ETCD_SNAPSHOT_COUNT: '200', ETCD_STRICT_RECONFIG_CHECK: 'false' }));
  afterEach(() => etcd?.stop());

  const filesOf = ({ dataDir }: PlainMember) =>
    new DiskEtcdFiles({ layout: { dataDir: () => dataDir }, tuning: { variables }, clock });

  /** The order and its job, as the leader gives it again after a passing error. */
  function ready(member: PlainMember, minor: number) {
    return until('the job to end', async () => {
      const jobs = new Jobs(clock, () => {});
      const context = { name: member.name, local: {}, jobs, work: { files: filesOf(member) } };
      jobs.start(READY_DATA, 'job', await readyData(minor, member.client, context as never));
      const job = await until('its end', () => jobs.list().find(({ state }) => state !== 'running'));
      if (job.message.startsWith('etcd at')) throw new Error(job.message);
      return job;
    });
  }

  /** A busy etcd may write a mended list of members to its file only after the job has looked. */
  const untilMended = (member: PlainMember) =>
    until('the job to pass', async () =>
      expect(await ready(member, 6)).to.deep.include({ state: 'done', result: {} }),
    );

  async function restart(member: PlainMember, version = NEWEST) {
    await member.kill('SIGTERM');
    Object.assign(member, { program: await testBinaries.find(version) }).start();
    await member.untilServing();
  }

  it('stores the promotions and names that 3.5.16 did not, which a round of restarts leaves out', async () => {
    Object.assign(variables, { ETCD_HEARTBEAT_INTERVAL: '100', ETCD_ELECTION_TIMEOUT: '1000' });
    etcd = await startPlainEtcd({ version: '3.5.16', variables });
    const { client, members } = etcd;
    while (members.length < 3) {
      const joiner = etcd.newMember();
      const { id } = await until('the add', () =>
        client.addMember({ peerUrls: [joiner.peerUrl], learner: true }),
      );
      // A joiner exits if the member that it asks has yet to hear of it.
      for (const voter of members.slice(0, -1))
        await until('a voter to list it', async () =>
          (await voter.client.members()).some((each) => each.id === id),
        );
      joiner.start(members);
      await until('the joiner to publish', async () => (await client.members()).every(({ name }) => name));
      await until('the promotion', () => client.promoteMember(id).then(() => true));
    }
    for (const member of members.toReversed()) await restart(member);
    const learnersOn = async (member: PlainMember) =>
      (await filesOf(member).storedMembers('')).members.filter(({ isLearner }) => isLearner);
    expect(await learnersOn(members[0])).to.have.length(2);
    const pids = members.map(({ process }) => process.pid);

    for (const member of members) await untilMended(member);
    const live = await until('the members', () => client.members());
    for (const member of members)
      expect((await filesOf(member).storedMembers('')).members).to.have.deep.members(live);
    expect(members.map(({ process }) => process.pid)).to.deep.equal(pids);
  });

  it('names a zombie that an old restore left, and passes once etcd has dropped it', async () => {
    etcd = await startPlainEtcd({ version: '3.4.23', variables });
    const file = path.join(etcd.directory, 'snapshot.db');
    await writeSnapshotFile(etcd.client.snapshot(), file, { what: 'it' });
    const heir = etcd.newMember();
    execFileSync(
      partPath('etcd 3.4.23', 'etcdctl'),
      [
        'snapshot',
        'restore',
        file,
        `--name=${heir.name}`,
        `--data-dir=${heir.dataDir}`,
        `--initial-cluster=${heir.name}=${heir.peerUrl}`,
        `--initial-advertise-peer-urls=${heir.peerUrl}`,
      ],
      { stdio: 'pipe' },
    );
    await restart(heir, '3.5.16');
    const { state, message, hint } = await ready(heir, 6);
    expect(state).to.equal('failed');
    expect(message).to.include('still lists the former member plain-0');
    expect(hint).to.include('member replace plain-1');

    await restart(heir);
    await untilMended(heir);
  });

  it('finds v2 keys that only the log holds, and gets past their deletion without a new revision', async () => {
    variables.ETCD_ENABLE_V2 = 'true';
    etcd = await startPlainEtcd({ version: NEWEST, variables });
    const [member] = etcd.members;
    await v2Request(etcd, 'PUT', '/coreos.com/network/config?value=secret');
    await v2Request(etcd, 'PUT', '/_hidden?value=secret');
    expect((await ready(member, 4)).result.obstacle).to.include(
      '/coreos.com, which the copy to etcd 3.4 would drop',
    );
    const { result } = await ready(member, 6);
    expect(result.obstacle).to.include('holds /_hidden and /coreos.com,').and.not.include('secret');
    expect(result.hint).to.include('etcdctl rm --recursive');

    for (const key of ['/coreos.com', '/_hidden']) await v2Request(etcd, 'DELETE', `${key}?recursive=true`);
    expect((await filesOf(member).v2Remains('')).lastClientRequest).to.be.a('bigint');
    expect((await ready(member, 6)).result.obstacle).to.include('serves its v2 API');
    expect(await ready(member, 4)).to.deep.include({ state: 'done', result: {} });
    delete variables.ETCD_ENABLE_V2;
    await restart(member);
    expect(await ready(member, 6)).to.deep.include({ state: 'done', result: {} });
    expect(await filesOf(member).v2Remains('')).to.deep.include({ lastClientRequest: undefined, names: [] });
    expect(await etcd.client.linearizableRevision()).to.equal(1n);
  });

  it("leaves etcd's own v2 requests to 3.6, and has a snapshot taken past them for 3.7", async () => {
    etcd = await startPlainEtcd({ version: NEWEST, variables });
    const [member] = etcd.members;
    const files = filesOf(member);
    await etcd.client.raw.put('PUT').value('/0/version');
    await ready(member, 6);
    const { lastRequest, lastClientRequest } = await files.v2Remains('');
    expect([typeof lastRequest, lastClientRequest, await files.snapshotIndex('')]).to.eql([
      'bigint',
      undefined,
      0n,
    ]);

    expect(await ready(member, 7)).to.deep.include({ state: 'done', result: {} });
    expect((await files.snapshotIndex('')) >= lastRequest).to.equal(true);
    expect((await files.v2Remains('')).lastRequest).to.equal(undefined);
    expect(await etcd.client.linearizableRevision()).to.equal(2n);
  });

  it("takes a snapshot's file for done only once etcd's log names it", async () => {
    etcd = await startPlainEtcd({ version: NEWEST, variables });
    const [member] = etcd.members;
    await writeFile(path.join(member.dataDir, 'member/snap/0000000000000002-0000000000000020.snap'), '');
    expect(await ready(member, 7)).to.deep.include({ state: 'done', result: {} });
    expect((await filesOf(member).v2Remains('')).lastRequest).to.equal(undefined);
  });
});
