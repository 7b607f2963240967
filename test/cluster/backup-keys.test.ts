import { expect } from 'chai';
import { chooseBackupDaemon } from '../../src/cluster/backup-duty.js';
import { keyWarnings } from '../../src/cluster/backup-keys.js';
import { proposeRestore } from '../../src/cluster/operations/restore/request.js';
import { plan } from '../../src/cluster/planner.js';
import { accept, operationOf, queued } from './restore-play.js';
import { actionOf, blankHosts, NOW_MS, step, threeVoters, waitOf, type Story } from './story.js';

/** One word for each host, whose letters are its keys in order. */
const holding = (story: Story, ...hosts: string[]) =>
  story.with(({ daemons }) =>
    daemons.forEach(({ report }, at) => report && (report.host.backupKeys = [...hosts[at]])),
  );
const withKey = () => step(holding(threeVoters(), 'k', 'k', 'k'));
const keysAfter = (story: Story) => actionOf(plan(story)).record.backupKeys;
const restoreSignedBy = (story: Story, ...signers: string[]) => {
  const moment = { base: 'b', signers, fallbacks: [], revision: 9n, timeMs: NOW_MS, exact: false, notes: [] };
  return proposeRestore(story, { source: { plan: moment, label: 'backup b' }, lost: [] });
};

describe('a cluster with a mirror', () => {
  it('is told that it can move there while its first store is gone', () => {
    const mirror = { url: 's3://second', earlier: { is: 'no' }, standsIn: false } as const;
    const verdict = plan(threeVoters().stored({ marker: { is: 'unknown', reason: 'no bucket' }, mirror }));
    expect(verdict.kind === 'wait' && verdict.advice.join()).to.include('s3://second as --backup-store');
  });
});

describe("the cluster's backup key", () => {
  it('writes only once every voter answers that it has it', () => {
    const all = holding(threeVoters(), 'k', 'k', 'k');
    expect(keysAfter(all)).to.deep.equal({ current: 'k', earlier: [], sinceMs: NOW_MS });
    const older = all.where('etcd-c', ({ host }) => delete host.backupKeys);
    for (const story of [
      holding(all, 'k', 'k', ''),
      holding(all, 'k', 'k', 'x'),
      all.down('etcd-c'),
      older,
    ]) {
      expect(plan(story).kind).not.to.equal('act');
      expect(keyWarnings(story).notices[0]).to.include('not encrypted; it waits for etcd-c');
    }
  });

  it('changes once no voter names it first, and is then remembered', () => {
    expect(plan(holding(withKey(), 'nk', 'nk', 'k')).kind).to.equal('pass');
    expect(plan(holding(withKey(), 'nk', 'nk', 'kn')).kind).to.equal('pass');
    const changed = step(holding(withKey().later(5), 'nk', 'nk', 'nk'));
    expect(changed.record.backupKeys).to.deep.include({ current: 'n', earlier: ['k'], sinceMs: NOW_MS });
    expect([plan(changed).kind, keyWarnings(changed).notices]).to.deep.equal(['pass', []]);
    expect(keyWarnings(holding(changed, 'n', 'n', 'n')).notices[0]).to.include(
      'no voter has the earlier key k',
    );
  });

  it('is never given up, and keeps a daemon without it from the duty', () => {
    const one = holding(withKey(), 'x', 'k', 'k');
    expect(chooseBackupDaemon(one, 'etcd-a')).to.equal('etcd-b');
    expect(keyWarnings(one).notices[0]).to.include('key k is missing on etcd-a');
    const none = holding(withKey(), '', '', '');
    expect([plan(none).kind, chooseBackupDaemon(none, 'etcd-a')]).to.deep.equal(['pass', undefined]);
    expect(keyWarnings(none).concerns[0]).to.include('no backups are taken');
  });

  it('is of no use to a reader that one daemon leaves out, and status says so', () => {
    const reading = (...hosts: string[]) =>
      withKey().with(({ daemons }) =>
        daemons.forEach(({ report }, at) => (report.host.backupRecipients = [...hosts[at]])),
      );
    expect(keyWarnings(reading('op', 'po', 'op')).notices).to.be.empty;
    expect(keyWarnings(reading('o', '', 'o')).notices[0]).to.match(
      /--backup-recipient .* missing on etcd-b,/,
    );
  });

  it('must be on every member before their own data is restored, unless they all have a new one', () => {
    const undo = (...hosts: string[]) => {
      const story = holding(withKey(), ...hosts).where('etcd-a', ({ host }) => {
        host.setAside = [{ token: 'old', atMs: NOW_MS, sizeBytes: 1 }];
      });
      return () => proposeRestore(story, { source: { setAside: 'old' }, lost: [] });
    };
    expect(undo('k', 'k', '')).to.throw('key k is missing on etcd-c');
    expect(undo('nk', 'kn', 'n')).to.throw('key k is missing on etcd-c');
    for (const allowed of [undo('k', 'nk', 'k'), undo('n', 'nk', 'n')]) expect(allowed).not.to.throw();
  });

  it('leads to no plain backup and no new cluster where its file cannot be read', () => {
    const unreadable = (story: Story) =>
      story.with(({ daemons }) =>
        daemons.forEach(({ report }) => (report.host.backupKeyProblem = 'no file')),
      );
    expect(chooseBackupDaemon(unreadable(threeVoters()), 'etcd-a')).to.equal(undefined);
    const { concerns, notices } = keyWarnings(unreadable(threeVoters()));
    expect([...concerns, ...notices].join())
      .to.include('no backups are taken')
      .and.include('etcd-a: no file');
    expect(waitOf(plan(unreadable(blankHosts())))).to.include('needs one backup key');
  });

  it('must be on all the hosts of a new cluster, and is recorded before etcd starts', () => {
    expect(waitOf(plan(holding(blankHosts(), 'k', '', 'x')))).to.include('etcd-b has none, etcd-c has x');
    const begun = step(holding(blankHosts(), 'k', 'k', 'k')).stored({ marker: { is: 'yes', value: true } });
    expect(keysAfter(begun).current).to.equal('k');
  });

  it("is recorded before a restore on new hosts stores anything, with the restored data's signers", () => {
    const hosts = holding(blankHosts(), 'o', 'o', 'o').down('etcd-c');
    const begun = accept(hosts, restoreSignedBy(hosts, 'k', 'plain'));
    const marked = begun.stored({ marker: { is: 'yes', value: true } });
    expect(keysAfter(marked)).to.deep.include({ current: 'o', earlier: ['k'] });
    expect(() => restoreSignedBy(holding(blankHosts(), 'o', 'o', ''), 'k')).to.throw('share no backup key');
  });

  it('lets a queued restore that no admin signed take only a signed backup', () => {
    expect(operationOf(step(queued(withKey(), 'b'))).source.plan.signers).to.deep.equal(['k']);
    expect(operationOf(step(queued(threeVoters(), 'b'))).source.plan.signers).to.equal(undefined);
  });
});
