import { expect } from 'chai';
import { etcdSettings, listenersOf, quotaBytesOf } from '../../src/etcd/settings.js';
import { RESERVED_VARIABLES } from '../../src/etcd/variables.js';
import { loneLaunch } from './examples.js';

const envOf = (version, variables = {}, changes = {}) =>
  etcdSettings(loneLaunch('/data', { tuning: { variables }, ...changes }), version).env;

describe("etcd's settings", () => {
  it('follow the version of the binary', () => {
    expect(envOf('3.3.15')).to.include({ ETCD_ENABLE_V2: 'false' }).and.not.have.property('ETCD_PRE_VOTE');
    expect(envOf('3.4.23')).to.include({ ETCD_PRE_VOTE: 'true', ETCD_STRICT_RECONFIG_CHECK: 'true' });
    expect(envOf('3.4.23')).to.not.have.property('ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK');
    expect(envOf('3.5.16')).to.include({ ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK: 'true' });
    expect(envOf('3.5.16', {}, { inUnison: true })).to.not.have.property(
      'ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK',
    );
    for (const version of ['3.6.12', '3.7.0-rc.0']) {
      expect(envOf(version).ETCD_FEATURE_GATES).to.equal('InitialCorruptCheck=true');
      expect(Object.keys(envOf(version)).join()).to.not.match(/EXPERIMENTAL|ENABLE_V2/);
    }
  });

  it('translate experimental names from 3.6 on, where the new name wins', () => {
    const variables = {
      ETCD_CORRUPT_CHECK_TIME: '2h',
      ETCD_EXPERIMENTAL_CORRUPT_CHECK_TIME: '1h',
      ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL: '5s',
      ETCD_EXPERIMENTAL_COMPACT_HASH_CHECK_ENABLED: 'true',
      ETCD_FEATURE_GATES: 'InitialCorruptCheck=false, LeaseCheckpoint=true',
    };
    expect(envOf('3.5.16', variables)).to.include(variables);
    expect(envOf('3.7.1', variables)).to.include({
      ETCD_CORRUPT_CHECK_TIME: '2h',
      ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL: '5s',
      ETCD_FEATURE_GATES: 'InitialCorruptCheck=false,CompactHashCheck=true,LeaseCheckpoint=true',
    });
  });

  it("apply the operator's variables last, except the reserved and foreign ones", () => {
    const kept = [
      ...RESERVED_VARIABLES,
      'ETCD_MANAGER_CERT_DURATION',
      'NOTIFY_SOCKET',
      'ETCD_EXPERIMENTAL_NAME',
    ];
    const env = envOf('3.6.12', {
      ...Object.fromEntries(kept.map((name) => [name, 'theirs'])),
      ETCD_PRE_VOTE: 'false',
    });
    expect(Object.values(env)).to.not.include('theirs');
    expect(env.ETCD_PRE_VOTE).to.equal('false');
  });

  it('listen once on each port, on IPv6 too', () => {
    const clientUrls = ['https://a.test:443', 'https://[fd00::1]:443/', 'https://a.test:4001'];
    expect(envOf('3.5.16', {}, { clientUrls, listenAddress: '::' })).to.include({
      ETCD_LISTEN_CLIENT_URLS: 'https://[::]:443,https://[::]:4001',
      ETCD_ADVERTISE_CLIENT_URLS: clientUrls.join(),
    });
  });

  it('say where this host reaches etcd, with a port for HTTP only where the binary knows of one', () => {
    const variables = { ETCD_LISTEN_CLIENT_HTTP_URLS: 'http://localhost:2385,http://localhost:2386' };
    const urls = {
      peerUrls: ['https://a:2380'],
      nextPeerUrls: ['https://a:2390'],
      clientUrls: ['https://a:443'],
    };
    const env = (version) => envOf(version, variables, { ...urls, listenAddress: '::' });
    expect(env('3.5.16').ETCD_LISTEN_PEER_URLS).to.equal('https://[::]:2380,https://[::]:2390');
    expect(listenersOf(env('3.5.16'))).to.eql({
      peer: 'https://[::1]:2380',
      client: 'https://[::1]:443',
      http: 'http://localhost:2385',
    });
    const versions = ['3.3.15', '3.4.24', '3.4.25', '3.5.7', '3.5.8', '3.6.0'];
    expect(versions.filter((version) => listenersOf(env(version)).http)).to.eql(['3.4.25', '3.5.8', '3.6.0']);
  });

  it('give the quota that etcd enforces', () => {
    const quota = (quotaBytes, variable = '') =>
      quotaBytesOf({ quotaBytes, variables: { ETCD_QUOTA_BACKEND_BYTES: variable } });
    expect([quota(undefined), quota(5), quota(5, '7'), quota(5, '0')]).to.deep.equal([
      2 ** 31,
      5,
      7,
      2 ** 31,
    ]);
    expect(quota(5, '-1')).to.equal(Number.MAX_SAFE_INTEGER);
  });
});
