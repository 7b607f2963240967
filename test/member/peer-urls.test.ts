import { expect } from 'chai';
import { advertisedPeerUrls } from '../../src/member/peer-urls.js';
import { TOKEN, urlsOf, VERSION } from '../cluster/story-reports.js';

describe('the peer URLs that a member starts etcd with', () => {
  const nodes = ['etcd-a', 'etcd-b'].map((name) => ({ name, urls: urlsOf(name) }));
  const membership = { token: TOKEN, etcdVersion: VERSION, nodes, quarantined: false };
  const moved = urlsOf('10.0.0.9');

  it('follow its host to a new address', () => {
    expect(advertisedPeerUrls(moved, { ...membership, founding: false }, 'etcd-b')).to.eql(moved.peer);
  });

  it('stay those that the other founders know, if it moves before its first start', () => {
    expect(advertisedPeerUrls(moved, { ...membership, founding: true }, 'etcd-b')).to.eql(
      urlsOf('etcd-b').peer,
    );
  });
});
