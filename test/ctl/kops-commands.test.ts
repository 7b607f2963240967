import { cp, writeFile } from 'node:fs/promises';
import { expect } from 'chai';
import { ctl, scratchDir } from './run-ctl.js';

const OLDER = '2026-12-25T11:01:21Z-000002';
const NEWER = '2026-12-25T11:01:33Z-000002';
const SPEC = 'member_count:3 etcd_version:"3.4.23"';

describe("kOps' ctl commands", () => {
  const scratch = scratchDir();
  beforeEach(() => cp('test/fixtures/kops/store', scratch.dir, { recursive: true }));
  const run = (line) => ctl(`-backup-store=file://${scratch.dir} ${line}`);

  /** The lines after the one that names the store. */
  async function printed(line) {
    const { exit, stdout, stderr } = await run(line);
    expect(exit, stderr).to.equal(0);
    const [first, ...rest] = stdout.split('\n').slice(0, -1);
    expect(first).to.equal(`Backup Store: file://${scratch.dir}`);
    return rest;
  }

  it('print what the Go program prints', async () => {
    expect(await printed('')).to.deep.equal([SPEC]);
    expect(await printed('-v=6 -logtostderr get')).to.deep.equal([SPEC]);
    expect(await printed('list-backups')).to.deep.equal([OLDER, NEWER]);
    expect(await printed('list-commands')).to.deep.equal([
      `timestamp:1798196500251207910 restore_backup:{cluster_spec:{${SPEC}} backup:"${OLDER}"}`,
    ]);
    const [added] = await printed(`restore-backup ${NEWER}`);
    const command = `timestamp:${/\d{19}/.exec(added)} restore_backup:{cluster_spec:{${SPEC}} backup:"${NEWER}"}`;
    expect(added).to.equal(`added restore-backup command: ${command}`);
    expect(await printed(`delete-command ${OLDER}`)).to.be.empty;
    expect(await printed('delete-command no-such-backup')).to.be.empty;
    expect(await printed('list-commands')).to.deep.equal([command]);
  });

  it('merge options, before or after the command, into the spec', async () => {
    expect(await printed('-member-count=5 configure-cluster')).to.deep.equal([
      'set cluster spec to member_count:5 etcd_version:"3.4.23"',
    ]);
    await printed('configure-cluster --etcd-version 3.5.30');
    expect(JSON.parse((await run('get -o json')).stdout)).to.deep.equal({
      memberCount: 5,
      etcdVersion: '3.5.30',
    });
  });

  it('refuse a bad spec and a backup that is not there, and change nothing', async () => {
    expect(await run('configure-cluster -member-count=-2')).to.include({ exit: 2 });
    expect((await run('configure-cluster -etcd-version=banana')).stderr).to.include('"banana"');
    expect(await run('restore-backup no-such-backup')).to.include({ exit: 1 });
    expect(await run('restore-backup ../x')).to.include({ exit: 2 });
    expect(await printed('get')).to.deep.equal([SPEC]);
    expect(await printed('list-commands')).to.have.length(1);
  });

  it('replace an unreadable spec only when given all of it', async () => {
    await writeFile(scratch.path('control/etcd-cluster-spec'), '{');
    expect(await run('configure-cluster -member-count=3')).to.include({ exit: 1 });
    await printed('configure-cluster -member-count=3 -etcd-version=3.4.23');
    expect(await printed('get')).to.deep.equal([SPEC]);
  });

  it('need a version for a new store', async () => {
    const store = `--backup-store ${scratch.path('new')}`;
    expect((await ctl(`${store} configure-cluster`)).stderr).to.include('needs --etcd-version');
    expect((await ctl(`${store} get`)).stderr).to.include('no cluster spec');
    expect((await ctl(`${store} configure-cluster --etcd-version 3.5.16`)).stdout).to.include(
      'member_count:1 ',
    );
  });

  it('give 64-bit numbers as strings in JSON', async () => {
    expect(JSON.parse((await run('-ojson list-commands')).stdout).commands[0].timestampNs).to.equal(
      '1798196500251207910',
    );
  });
});
