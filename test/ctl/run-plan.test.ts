import { expect } from 'chai';
import { progressText } from '../../src/ctl/output/progress-bar.js';
import { ctl, startCtl } from './run-ctl.js';
import { ScriptedDaemon } from './scripted-daemon.js';

const running = (fields = {}) => ({
  operation: { id: 'op', phase: 'staging', description: 'restoring', ...fields },
});
const ended = (result, id = 'op') => ({
  lastOutcome: { id, result, message: 'it is over', advice: ['look again'] },
});

const DRY_RUN = { dryRun: true, fingerprint: '' };

describe('a command that changes the cluster', () => {
  let daemon;
  beforeEach(async () => {
    daemon = new ScriptedDaemon();
    daemon.set(running());
    await daemon.start();
  });
  afterEach(() => daemon.stop());

  it('changes nothing on a dry run, without a terminal, or without a yes', async () => {
    const dry = await ctl(`cancel --dry-run --yes ${daemon.flags}`);
    expect(dry.exit).to.equal(0);
    expect(dry.stdout).to.match(
      /^Plan: end the restore\n {2}1\. drop what was staged.*! the download is lost/s,
    );
    for (const line of ['cancel', 'cancel --yes=false']) {
      const unattended = await ctl(`${line} ${daemon.flags}`);
      expect(unattended.exit).to.equal(2);
      expect(unattended.stderr).to.include('add --yes');
    }
    for (const typed of ['\n', 'no\n', ''])
      expect(await ctl(`cancel ${daemon.flags}`, { typed })).to.include({ exit: 1 });
    expect(daemon.requests).to.deep.equal(Array(6).fill(DRY_RUN));
  });

  it('follows its own operation through a restart and a change of leader', async () => {
    daemon.set({ ...running({ doneBytes: 1e6, totalBytes: 4e6 }), ...ended('failed', 'earlier') });
    const command = startCtl(`cancel ${daemon.flags}`, { typed: ' Y\n' });
    await command.printed('1 MB of 4 MB');
    daemon.stop();
    await command.printed('lost touch');
    daemon.set({ ...running({ phase: 'undoing' }), leader: 'etcd-b' });
    await daemon.start();
    await command.printed('undoing: restoring');
    daemon.set(ended('cancelled'));
    expect(await command.result).to.include({ exit: 0, stdout: 'cancelled: it is over\n\n  - look again\n' });
    expect(daemon.requests).to.deep.equal([DRY_RUN, { dryRun: false, fingerprint: 'of the plan' }]);
  });

  it('tells a step from a wait, and says what can be done about a wait', async () => {
    daemon.set({ ...running(), waitingFor: 'staging the data' });
    const command = startCtl(`cancel --yes ${daemon.flags}`);
    await command.printed('  - staging the data');
    daemon.set({ ...running(), waitingFor: 'etcd-b is silent', advice: ['start it', 'or cancel'] });
    await command.printed('  waiting: etcd-b is silent\n  you can: start it; or cancel');
    daemon.set(ended('cancelled'));
    expect(await command.result).to.include({ exit: 0 });
  });

  it('says each step and each amount once', async () => {
    const command = startCtl(`cancel --yes ${daemon.flags}`);
    const steps = [
      'a is 9 behind',
      'restarting a on 3.6.1',
      'a is 7 behind',
      '',
      'restarting a on 3.6.1',
      'restarting a on 3.7.1',
    ];
    for (const [index, waitingFor] of steps.entries()) {
      daemon.set({
        ...running({ phase: 'p'.repeat(index + 1), doneBytes: 1e6, totalBytes: 4e6 }),
        waitingFor,
      });
      await command.printed(`${'p'.repeat(index + 1)}: restoring`);
    }
    daemon.set(ended('cancelled'));
    const [, progress] = (await command.result).stderr.split(/^p: restoring\n/m);
    expect(progress.split('\n').filter((line) => !line.startsWith('p'))).to.eql([
      '  - a is 9 behind',
      '  progress: 1 MB of 4 MB',
      '  - restarting a on 3.6.1',
      '  - restarting a on 3.7.1',
      '',
    ]);
  });

  it('shows no amount for a step that is over when it is first seen', async () => {
    daemon.set(running({ doneBytes: 20_500, totalBytes: 20_500 }));
    const command = startCtl(`cancel --yes ${daemon.flags}`);
    await command.printed('staging: restoring');
    daemon.set(ended('cancelled'));
    expect((await command.result).stderr).not.to.include('20.5 kB');
  });

  it('refuses a version with a leading zero before it asks the daemon', async () => {
    for (const line of ['upgrade V3.5.03', 'configure-cluster --etcd-version 3.05.30']) {
      const { exit, stderr } = await ctl(`${line} ${daemon.flags}`);
      expect([exit, daemon.requests]).to.eql([2, []]);
      expect(stderr).to.include('leading zero');
    }
  });

  it('does not ask when there is nothing to do', async () => {
    daemon.plan = { summary: 'no operation is running' };
    expect(await ctl(`cancel ${daemon.flags}`)).to.include({ exit: 0, stdout: 'no operation is running\n' });
    expect(daemon.requests).to.deep.equal([DRY_RUN]);
  });

  it('fails if the operation ends otherwise than asked', async () => {
    daemon.set(ended('done'));
    const { exit, stdout } = await ctl(`cancel -y -o json ${daemon.flags}`);
    expect(exit).to.equal(1);
    expect(JSON.parse(stdout).outcome).to.include({ result: 'done' });
  });

  it('leaves the operation running on Ctrl-C', async () => {
    const command = startCtl(`cancel --yes ${daemon.flags}`);
    await command.printed('staging: restoring');
    command.interrupt();
    const { exit, stderr } = await command.result;
    expect(exit).to.equal(130);
    expect(stderr).to.include('The operation goes on');
    expect(daemon.requests).to.have.length(2);
  });

  it('works out the rate and the time left', () => {
    expect(progressText({ doneBytes: 50e6, totalBytes: 250e6, movedBytes: 40e6, elapsedMs: 2000 })).to.equal(
      '50 MB of 250 MB, 20 MB/s, 10s left',
    );
  });
});
