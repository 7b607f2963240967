import { expect } from 'chai';
import { proposeAbort } from '../../src/cluster/import/request.js';
import { proposeRecover, proposeRestore } from '../../src/cluster/restore/request.js';
import { NOW_MS, threeVoters, TOKEN } from './story.js';

describe('an import that loses quorum past its point of no return', () => {
  const state = {
    id: 'import',
    startedMs: NOW_MS,
    legacy: { urls: ['https://legacy:2379'], clusterId: 9n, version: '3.3.15' },
    unattended: false,
    prefix: '/registry',
    phase: 'trimming',
    raise: false,
    copyToken: TOKEN,
    cutover: { id: 'cutover', freeze: true, quietMs: 0 },
    frozenBy: 'cutover',
  } as const;
  const trimming = threeVoters().recorded({ import: state } as never);
  const stranded = trimming.wiped('etcd-b').wiped('etcd-c');
  const plan = { base: 'backup', fallbacks: [], revision: 0n, timeMs: 0, exact: false, notes: [] };
  const restore = { source: { plan, label: 'backup' }, lost: [] };

  it('cannot be aborted, and gives way to no restore while it has a quorum', () => {
    expect(() => proposeAbort(stranded)).to.throw('point of no return');
    expect(() => proposeRestore(trimming, restore)).to.throw('is under way');
  });

  it('goes on after a recovery, which keeps clients shut out', () => {
    const { record } = proposeRecover(stranded, { lost: [] }).action;
    expect(record.operation).to.include({ purpose: 'recover', quarantined: true });
    expect(record).to.not.have.property('import');
  });

  it("is given up for a restore, so that the source's freeze is undone", () => {
    const { record } = proposeRestore(stranded, restore).action;
    expect(record.import).to.include({ phase: 'abandoned', cutover: undefined, frozenBy: 'cutover' });
  });
});
