import { expect } from 'chai';
import { Objects } from '../../src/kubernetes/objects.js';
import { Registry } from '../../src/kubernetes/registry.js';
import { deletedEarlier } from '../../src/kubernetes/undelete/deleted-earlier.js';
import { lastDeletion } from '../../src/kubernetes/undelete/deletion.js';
import { planUndelete } from '../../src/kubernetes/undelete/plan.js';
import { writeUndeleted } from '../../src/kubernetes/undelete/write.js';
import { systemClock } from '../../src/runtime/clock.js';
import { copyGroups } from '../../src/snapshot/copy-prefix.js';
import { getKey } from '../../src/snapshot/keys.js';
import { startPlainEtcd, type PlainEtcd } from '../parts/plain-etcd.js';
import { fails } from '../store/contract.js';
import { encryptedValue, jsonValue } from './values.js';

const CRD = 'apiextensions.k8s.io/customresourcedefinitions/widgets.a.test';
const registry = new Registry();

const object = (uid: string, { metadata = {}, ...rest }: Record<string, object | string> = {}) =>
  jsonValue({ kind: 'Thing', apiVersion: 'v1', metadata: { uid, ...(metadata as object) }, ...rest });
const ownedBy = (apiVersion, kind, name, uid = name) => ({
  metadata: { ownerReferences: [{ apiVersion, kind, name, uid, controller: true }] },
});
const TERMINATING = { metadata: { deletionTimestamp: '2026-03-01T10:00:00Z' } };
const SHOP = { 'namespaces/shop': object('shop') };
const crd = (version) =>
  object('crd', { spec: { scope: 'Namespaced', names: { kind: 'Widget' }, versions: [{ name: version }] } });
const service = (uid, clusterIP, nodePort?) => object(uid, { spec: { clusterIP, ports: [{ nodePort }] } });
const claim = (volumeName) => object(`claim-${volumeName}`, { spec: { volumeName } });
const volume = (policy, uid) =>
  object('pv', { spec: { persistentVolumeReclaimPolicy: policy, claimRef: { uid } } });

describe('the moment before a deletion', () => {
  const find = (...values) =>
    lastDeletion(values.map((value, at) => ({ revision: BigInt(at + 1), timeMs: 0, value })));
  const [whole, marked] = [object('a'), object('a', TERMINATING)];

  it('is before the first mark of the last deletion that ended', async () => {
    expect((await find(whole, marked, marked, undefined)).asked.revision).to.equal(2n);
    expect((await find(whole, undefined, whole, whole, marked, undefined)).asked.revision).to.equal(5n);
    expect(await find(whole, undefined, whole)).to.include({ isSuperseded: true });
    expect(await find(encryptedValue('a'), undefined)).to.include({ isHidden: true });
    expect(await find(whole, marked)).to.equal(undefined);
  });

  it('comes with a warning if the namespace or the CRD had been emptied first', async () => {
    const journal = (
      [
        ['configmaps/shop/again', undefined],
        ['configmaps/shop/again', whole],
        ['configmaps/shop-test/other', undefined],
        ['pods/shop/web-1', undefined],
        ['persistentvolumeclaims/shop/data', marked],
        ['a.test/widgets/shop/blue', undefined],
        ['persistentvolumeclaims/shop/data', undefined],
        ['secrets/shop/later', undefined],
      ] as const
    ).map(([key, value], at) => ({
      revision: BigInt(at + 1),
      receivedMs: 0,
      events: [{ key: Buffer.from(`/registry/${key}`), value, lease: 0n, ttlSeconds: 0 }],
    }));
    const warnings = async (key, until) =>
      (await deletedEarlier([journal], registry, registry.placeOf(`/registry/${key}`), until)).join();
    expect(await warnings('namespaces/shop', 7n)).to.match(
      /^persistentvolumeclaim shop\/data and widgets.a.test shop\/blue had been .* --at 4$/,
    );
    expect(await warnings(CRD, 7n)).to.match(/^widgets.a.test shop\/blue had been .* --at 5$/);
    expect(await warnings('namespaces/shop', 4n)).to.equal('');
  });
});

describe('an undelete', () => {
  let etcd: PlainEtcd;
  before(async () => (etcd = await startPlainEtcd()));
  after(() => etcd.stop());

  const put = (key, value) => etcd.client.raw.kv.put({ key: Buffer.from(`/registry/${key}`), value });
  const read = (key) => getKey(etcd, `/registry/${key}`);

  /** Makes these the only objects, and gives a view of that moment. */
  async function state(objects: Record<string, Buffer>) {
    const { client } = etcd;
    await client.raw.delete().prefix('/');
    await Promise.all(Object.entries(objects).map(([key, value]) => put(key, value)));
    return { client, revision: await client.linearizableRevision() };
  }

  async function plan(key: string, before, now, vouchedKeys = []) {
    const then = new Objects(await state(before), registry);
    const live = new Objects(await state(now), registry);
    const place = registry.placeOf(`/registry/${key}`);
    const found = await planUndelete({ then, live, moment: 'then' }, { place, vouchedKeys });
    const names = (candidates) => candidates.map(({ name }) => name);
    return {
      ...found,
      created: names(found.groups.flat()),
      remade: names(found.remade),
      existing: names(found.existing),
    };
  }

  it('writes owners first, leaves the rest to controllers, and takes no other namespace', async () => {
    const found = await plan(
      'namespaces/shop',
      {
        ...SHOP,
        [CRD]: crd('v1'),
        'namespaces/shop-test': object('test'),
        'configmaps/shop-test/other': object('other'),
        'configmaps/shop/a-owned': object('a', ownedBy('a.test/v1', 'Widget', 'blue')),
        'configmaps/shop/again': object('old'),
        'a.test/widgets/shop/blue': object('blue'),
        'deployments/shop/web': object('web'),
        'replicasets/shop/web-1': object('web-1', ownedBy('apps/v1', 'Deployment', 'web')),
        'pods/shop/web-1-x': object('x', ownedBy('apps/v1', 'ReplicaSet', 'web-1')),
        'pods/shop/bare': object('bare'),
        'events/shop/event': object('event'),
        'clusterroles/of-shop': object('role', ownedBy('v1', 'Namespace', 'shop')),
      },
      { 'configmaps/shop/again': object('new') },
    );
    expect(found.created).to.deep.equal([
      'widgets.a.test',
      'shop',
      'of-shop',
      'web',
      'bare',
      'blue',
      'a-owned',
    ]);
    expect(found.remade).to.have.members(['web-1', 'web-1-x', 'event']);
    expect(found.existing).to.deep.equal(['again']);
  });

  it('brings back what Kubernetes deletes with an object that it does not name as its owner', async () => {
    const annotations = {
      'kubernetes.io/service-account.name': 'robot',
      'kubernetes.io/service-account.uid': 'robot',
    };
    const before = {
      ...SHOP,
      'services/specs/shop/by-hand': service('by-hand', 'None'),
      'services/endpoints/shop/by-hand': object('addresses'),
      'services/specs/shop/web': object('web', { spec: { selector: { app: 'web' } } }),
      'services/endpoints/shop/web': object('pods'),
      'serviceaccounts/shop/robot': object('robot'),
      'secrets/shop/token': object('token', { metadata: { annotations } }),
    };
    const created = async (key) => (await plan(key, before, SHOP)).groups.flat().map(({ uid }) => uid);
    expect(await created('services/specs/shop/by-hand')).to.deep.equal(['by-hand', 'addresses']);
    expect(await created('services/specs/shop/web')).to.deep.equal(['web']);
    expect(await created('serviceaccounts/shop/robot')).to.deep.equal(['robot', 'token']);
    await fails(created('secrets/shop/token'), 'refused', 'belonged to serviceaccount shop/robot');
  });

  it('does not let an object with another value pass for the old one', async () => {
    const [map, secret] = ['configmaps/shop/a', 'secrets/shop/a'];
    const before = { ...SHOP, [map]: object('a'), [secret]: encryptedValue('k') };
    const now = {
      ...SHOP,
      [map]: object('a', { data: { edited: 'yes' } }),
      [secret]: Buffer.concat([encryptedValue('k'), Buffer.from('other')]),
    };
    expect((await plan(map, before, now)).warnings.join()).to.include('shop/a has changed since');
    await fails(plan(secret, before, now), 'refused', 'exists with another value');
    expect(await plan(secret, before, before)).to.deep.include({ existing: ['a'], warnings: [] });
  });

  it('leaves deleted what would do harm, and says why', async () => {
    const before = {
      ...SHOP,
      [CRD]: crd('v1'),
      'a.test/widgets/shop/old': object('old', { apiVersion: 'a.test/v1' }),
      'configmaps/shop/damaged': Buffer.from('k8s\0\xff'),
      'configmaps/shop/going': object('going', TERMINATING),
      'configmaps/shop/orphan': object('orphan', ownedBy('v1', 'Node', 'gone')),
      'secrets/shop/known': encryptedValue('new'),
      'secrets/shop/rotated': encryptedValue('old'),
      'services/specs/shop/free': service('free', 'None'),
      'services/specs/shop/ip': service('ip', '10.0.0.7'),
      'services/specs/shop/port': service('port', '10.0.0.8', 30080),
    };
    const now = {
      [CRD]: crd('v2'),
      'secrets/other/a': encryptedValue('new'),
      'configmaps/other/a': encryptedValue('old'),
      'configmaps/other/b': object('b'),
      'services/specs/other/a': service('a', '10.0.0.7', 30080),
      'services/specs/other/headless': service('b', 'None'),
    };
    const { created, conflicts } = await plan('namespaces/shop', before, now);
    expect(created).to.have.members(['shop', 'known', 'free']);
    const reasons = [
      /shop\/old is stored as a.test\/v1, which its CRD no longer has/,
      /shop\/damaged is damaged/,
      /shop\/going was already being deleted/,
      /shop\/orphan belonged to node gone, which is gone/,
      /shop\/rotated is encrypted with the aesgcm key "old", which none of the cluster's secrets uses now/,
      /shop\/ip had cluster IP 10.0.0.7, which service other\/a has now/,
      /shop\/port had node port 30080, which service other\/a has now/,
    ];
    expect(conflicts).to.have.length(reasons.length);
    reasons.forEach((reason, at) => expect(conflicts[at]).to.match(reason));
    expect((await plan('namespaces/shop', before, now, ['old'])).created).to.include('rotated');
  });

  it('names volumes that are gone, and brings back only one that was retained', async () => {
    const names = ['deleted', 'kept', 'retained', 'taken'];
    const before = {
      ...SHOP,
      ...Object.fromEntries(names.map((name) => [`persistentvolumeclaims/shop/to-${name}`, claim(name)])),
      'persistentvolumes/deleted': volume('Delete', 'claim-deleted'),
      'persistentvolumes/retained': volume('Retain', 'claim-retained'),
    };
    const now = {
      'persistentvolumes/kept': volume('Retain', 'claim-kept'),
      'persistentvolumes/taken': volume('Retain', 'other'),
    };
    const { created, warnings } = await plan('namespaces/shop', before, now);
    expect(created).to.have.members(['shop', 'retained', ...names.map((name) => `to-${name}`)]);
    expect(warnings.map((warning) => warning.split('. ')[0])).to.deep.equal([
      'persistentvolumeclaim shop/to-deleted: its volume deleted is gone',
      'persistentvolumeclaim shop/to-taken: its volume taken now belongs to another claim',
      'persistentvolume retained: only the object comes back',
    ]);
  });

  it('is refused where the object would vanish again, or its place is taken', async () => {
    const map = 'configmaps/shop/a';
    const before = {
      ...SHOP,
      [map]: object('a'),
      'pods/shop/p': object('p', ownedBy('apps/v1', 'ReplicaSet', 'r')),
    };
    const terminating = { 'namespaces/shop': object('shop', TERMINATING) };
    await fails(plan('namespaces/shop', before, terminating), 'refused', 'still terminating');
    await fails(plan('namespaces/shop', terminating, {}), 'refused', 'already being deleted');
    await fails(plan(map, before, {}), 'refused', 'needs its namespace');
    await fails(plan(map, before, terminating), 'refused', 'needs its namespace');
    await fails(plan(map, before, { ...SHOP, [map]: object('b') }), 'refused', 'there is another');
    await fails(plan('pods/shop/p', before, SHOP), 'refused', 'left to its controller');
    await fails(plan('pods/shop/q', before, SHOP), 'not-found', 'then has no pod shop/q');
  });

  it('names what has not stayed, and creates the rest when it is repeated', async () => {
    const maps = ['collected', 'marked', 'replaced', 'whole'].map((name) => [
      `configmaps/shop/${name}`,
      object(name),
    ]);
    const from = await state({
      ...SHOP,
      ...Object.fromEntries(maps),
      'services/specs/shop/web': service('web', 'None', 30080),
    });
    await state({});
    const write = (meanwhile) => {
      const clock = { ...systemClock, after: (_ms, then) => (void meanwhile().then(then), () => {}) };
      const wish = { root: '/registry/', key: '/registry/namespaces/shop', vouchedKeys: [] };
      return writeUndeleted(from, etcd.client, wish, { signal: new AbortController().signal, clock });
    };
    const { created, undone } = await write(async () => {
      await etcd.client.raw.delete().key('/registry/configmaps/shop/collected');
      await put('configmaps/shop/marked', object('marked', TERMINATING));
      await put('configmaps/shop/replaced', object('another'));
      await put('services/specs/other/a', service('a', 'None', 30080));
    });
    expect(created).to.equal(6);
    expect(undone.names).to.deep.equal([
      'configmap shop/collected has been deleted again',
      'configmap shop/marked is being deleted again',
      'configmap shop/replaced has been replaced by another',
      'service shop/web shares its node port 30080 with service other/a',
    ]);
    expect(await write(async () => {})).to.deep.include({ created: 1, undone: { count: 0, names: [] } });
    expect((await read('configmaps/shop/replaced')).value).to.deep.equal(object('another'));
  });

  it('writes a group in one transaction, and never over a key that appears meanwhile', async () => {
    const names = Array.from({ length: 130 }, (_, at) => `k/${at}`);
    const from = await state(Object.fromEntries(names.map((name) => [name, Buffer.from('old')])));
    const keys = names.map((name) => Buffer.from(`/registry/${name}`));
    await state({});
    await copyGroups(from, etcd.client, [keys.slice(0, 126), keys.slice(126)], { onlyMissing: true });
    expect((await read('k/126')).modRevision).to.equal((await read('k/129')).modRevision);

    await state({});
    const { kv } = etcd.client.raw;
    const txn = async (request) => (await put('k/1', Buffer.from('new')), kv.txn(request));
    const racing = { raw: { kv: { range: (request) => kv.range(request), txn } } } as never;
    expect(await copyGroups(from, racing, [keys.slice(0, 2)], { onlyMissing: true })).to.include({
      created: 1,
      newer: 1,
    });
    expect(String((await read('k/1')).value)).to.equal('new');
  });
});
