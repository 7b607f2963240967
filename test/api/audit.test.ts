import { expect } from 'chai';
import { callLine, refusalLine } from '../../src/api/audit.js';
import { ManagerError } from '../../src/runtime/errors.js';

const ALICE = { role: undefined, name: 'alice', via: '10.0.0.7' };

describe('the audit trail', () => {
  it('tells a resume from a pause, and leaves out the other fields that are not set', () => {
    expect(callLine(ALICE, '/Admin/SetPaused', { paused: false, dryRun: false })).to.equal(
      'audit: "alice" from 10.0.0.7 calls SetPaused {"paused":false}',
    );
  });

  it('does not call a download that was broken off a refusal', () => {
    const line = (error) => refusalLine(ALICE, '/Backups/DownloadBackup', error);
    expect(line(AbortSignal.abort().reason)).to.include('fails in DownloadBackup');
    expect(line(new ManagerError('denied', 'no'))).to.include('is refused DownloadBackup');
  });
});
