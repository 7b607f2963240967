import { expect } from 'chai';
import { lastError, saysRemoved } from '../../src/etcd/last-error.js';

const zap = (level, msg, error = undefined) => JSON.stringify({ level, msg, error });
const REMOVED = 'the member has been permanently removed from the cluster';

describe("etcd's last error", () => {
  it('is the first line of a panic, not what follows it', () => {
    const trace = ['panic: runtime error: nil map', '', 'goroutine 1 [running]:', '\tmain.go:1 +0x1'];
    expect(lastError([zap('info', 'starting'), ...trace].join('\n'))).to.equal(trace[0]);
    const cause = 'tocommit(9) is out of range [lastIndex(0)]';
    expect(lastError([zap('panic', cause), ...trace].join('\n'))).to.equal(cause);
    expect(lastError([`2026-01-02 03:04:05.678901 C | raft: ${cause}`, ...trace].join('\n'))).to.equal(cause);
  });

  it('has the cause of a panic that etcd caught and logged', () => {
    const caught = (panic) =>
      JSON.stringify({ level: 'panic', msg: 'execute job failed', job: 'apply', panic });
    expect(lastError(`${caught('unmarshal should never fail')}\npanic: execute job failed`)).to.equal(
      'execute job failed: unmarshal should never fail',
    );
    expect(lastError(caught({ code: 7 }))).to.equal('execute job failed: {"code":7}');
  });

  it('is not an error that etcd survived', () => {
    expect(
      lastError([zap('error', 'lost a peer'), zap('info', 'elected'), '{"level":"fat'].join('\n')),
    ).to.equal(undefined);
  });

  it('is one short line without control characters', () => {
    const text = lastError(zap('fatal', 'failed', `a\n\u001b[2Jb${'c'.repeat(9000)}`));
    expect(text)
      .to.match(/^failed: a \[2Jbc+$/)
      .and.have.length(400);
  });

  it('shows removal only in the words etcd uses of itself', () => {
    expect(saysRemoved(zap('warn', 'server error', REMOVED))).to.equal(true);
    const slowRead = `2026-01-02 03:04:05.678901 W | etcdserver: read-only range request "key:${REMOVED}" took too long`;
    expect(saysRemoved(slowRead)).to.equal(false);
  });
});
