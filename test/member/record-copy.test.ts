import { expect } from 'chai';
import { RecordCopy } from '../../src/member/record-copy.js';
import { threeVoters } from '../cluster/story.js';

describe('the copy of the record on a blank disk', () => {
  const { record, clusterName } = threeVoters();
  const later = { ...record, epoch: 2, token: 'later', retiredTokens: [record.token] };

  function disputes(stored, isSigned) {
    const copy = new RecordCopy({ clusterName, disk: () => ({ holds: 'nothing', diskId: 'blank' }) });
    copy.take({ ...record, signingKey: 'key' });
    const next = copy.hear({ record: stored, isSignedWith: () => isSigned }, { isUnbroken: false });
    if (next) copy.take(next);
    return copy.isStoreDisputed;
  }

  it('is in dispute with a later epoch that its cluster did not sign, as the members are', () => {
    expect(disputes(later, false)).to.equal(true);
    expect([disputes(later, true), disputes(record, true)]).to.eql([false, false]);
  });
});
