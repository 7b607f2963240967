import { createDecipheriv, randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { expect } from 'chai';
import { compareValues } from '../src/kubernetes/changes.js';
import { diff, getKey } from '../src/snapshot/keys.js';
import { commandsOf } from '../test/docs/code-blocks.js';
import { needs } from '../test/parts/needs.js';
import { ETCD_BIN_DIR } from '../test/parts/programs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { Guide } from './harness/guide.js';
import { Keyspace } from './harness/keyspace.js';
import { ApiServer } from './harness/kubernetes.js';
import { CTL, run } from './harness/programs.js';
import { ctlJson } from './harness/restoring.js';
import { until } from './harness/until.js';

const KEY = randomBytes(32);
const KEPT = 'deploy,sts,pvc,svc,cm,secret,sa,role,rolebinding,widget';
const fixture = (name: string) => fileURLToPath(new URL(`k8s/${name}.yaml`, import.meta.url));
const [NAMESPACE, SECRET, CRD] = commandsOf('undo.md', 'Bring back a deleted namespace or object', {
  'secret db': 'secret owned-and-sealed',
});
const slowly = { everyMs: 1000 };

describe('a namespace that is deleted under kube-apiserver and kube-controller-manager', function () {
  needs('kubernetes', 'etcd 3.5');
  this.timeout(400_000);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let api: ApiServer;
  let keys: Keyspace;
  let uids: Record<string, string>;
  let beforeDeletion: string;
  let undeletedMs: number;

  const kubectl = (line: string, ...more: string[]) => api.kubectl(...line.split(' '), ...more);
  const get = async (line: string) => JSON.parse(await kubectl(`get ${line} -o json`));
  const ctl = (line: string) => cluster.ctl(...line.split(' '));
  const json = (line: string) => ctlJson(cluster, ...line.split(' '));
  const stored = async (key: string) => (await getKey(keys, `/registry/${key}`))?.value;
  const journalled = async () => keys.untilJournalled(await keys.client.linearizableRevision());
  const file = (name: string, content: unknown) => {
    writeFileSync(
      path.join(cluster.dir, name),
      typeof content === 'string' ? content : JSON.stringify(content),
    );
    return path.join(cluster.dir, name);
  };

  /** As if it had been written before encryption was switched on. */
  async function storePlain(secret: string) {
    const key = Buffer.from(`/registry/secrets/${secret}`);
    const sealed = (await stored(`secrets/${secret}`)).subarray('k8s:enc:aesgcm:v1:first:'.length);
    const cipher = createDecipheriv('aes-256-gcm', KEY, sealed.subarray(0, 12))
      .setAAD(key)
      .setAuthTag(sealed.subarray(-16));
    await keys.client.raw.kv.put({
      key,
      value: Buffer.concat([cipher.update(sealed.subarray(12, -16)), cipher.final()]),
    });
  }

  async function shop() {
    const { items } = await get(`${KEPT},pods -n shop`);
    const own = items.filter(({ kind, metadata }) => kind !== 'Pod' && metadata.name !== 'kube-root-ca.crt');
    return {
      uids: Object.fromEntries(own.map(({ kind, metadata }) => [`${kind}/${metadata.name}`, metadata.uid])),
      pods: items
        .filter(({ kind }) => kind === 'Pod')
        .map(({ metadata }) => metadata.labels.app)
        .join(),
      claim: items.find(({ kind }) => kind === 'PersistentVolumeClaim')?.status.phase,
    };
  }

  const untilRunning = () =>
    until(
      "the shop's Pods and volume",
      async () => {
        const found = await shop();
        const isBound = found.claim === 'Bound' && (await get('pv shop-disk')).status.phase === 'Bound';
        return isBound && found.pods === 'db,web,web' && found;
      },
      slowly,
    );

  before(async () => {
    cluster = await (await create({ hosts: 1, flags: ['--journal-interval=1s'] })).start();
    keys = new Keyspace(cluster);
    const providers = [
      { aesgcm: { keys: [{ name: 'first', secret: KEY.toString('base64') }] } },
      { identity: {} },
    ];
    const encryption = file('encryption.json', {
      apiVersion: 'apiserver.config.k8s.io/v1',
      kind: 'EncryptionConfiguration',
      resources: [{ resources: ['secrets'], providers }],
    });
    api = await new ApiServer(cluster, [
      `--encryption-provider-config=${encryption}`,
      '--runtime-config=resource.k8s.io/v1beta2=true',
    ]).start();
    await kubectl('create --validate=false -f', fixture('others'));
    // Discovery lists a CRD only some time after it is established.
    await until('widgets to be served', () => get('widgets -A'));
    await kubectl('create --validate=false -f', fixture('shop'));
    const { uid } = (await get('widget blue -n shop')).metadata;
    const ownerReferences = [{ apiVersion: 'example.com/v1', kind: 'Widget', name: 'blue', uid }];
    const items = ['owned', 'owned-and-sealed'].map((name) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name, namespace: 'shop', ownerReferences },
    }));
    await kubectl(
      'create --validate=false -f',
      file('owned.json', { apiVersion: 'v1', kind: 'List', items }),
    );
    for (const secret of ['shop/plain', 'shop/owned', 'shop-test/plain']) await storePlain(secret);
    api.startControllers();
    ({ uids } = await untilRunning());
    expect(Object.keys(uids)).to.have.length(14);
  });

  it('comes back with one command, and nothing else is touched', async () => {
    const { uid } = (await get('namespace shop')).metadata;
    await kubectl('patch cm settings -n shop -p', '{"data":{"colour":"green"}}');
    beforeDeletion = String(await keys.client.linearizableRevision());
    await kubectl('delete namespace shop --wait=false');
    await until('the namespace to go', async () => !(await stored('namespaces/shop')));
    await kubectl('patch cm settings -n shop-test -p', '{"data":{"count":"1"}}');
    await kubectl('delete cm obsolete -n shop-test');

    const unasked = await ctl('k8s undelete namespace shop');
    expect(unasked.code, unasked.stderr).to.equal(2);
    expect(unasked.stderr.replace(/\s+/g, ' ')).to.include('create 15 objects').and.include('pods (3)');
    expect(await stored('namespaces/shop')).to.equal(undefined);

    const { client } = keys;
    const before = { client, revision: await client.linearizableRevision() };
    const writer = cluster.writer({ everyMs: 200 });
    const { plan, outcome } = await ctlJson(cluster, ...NAMESPACE, '--yes');
    undeletedMs = performance.now();
    await writer.verify();
    expect(plan.conflicts.names).to.deep.equal([]);
    expect(outcome.created).to.equal(15);
    expect((await untilRunning()).uids).to.deep.equal(uids);
    expect((await get('namespace shop')).metadata.uid).to.equal(uid);
    expect((await get('cm settings -n shop')).data).to.deep.equal({ colour: 'green' });
    expect(atob((await get('secret sealed -n shop')).data.password)).to.equal('sealed-password');

    // Kubernetes itself binds the volume, registers the address and keeps its own leases. Its controllers also
    // write to other objects whenever their turn comes, such as an autoscaler's status after 15 s.
    const isControllers = (change) =>
      compareValues({ before: change.before?.value, after: change.after?.value }, { hidesData: false })
        .manager === 'kube-controller-manager';
    const expected =
      /\/shop(\/|$)|^\/ledger\/|^compact_rev_key$|^\/registry\/(persistentvolumes\/shop-disk|ipaddresses|ranges|events|leases)/;
    const touched = [];
    for await (const change of diff(before, { client }))
      if (!expected.test(String(change.key)) && !isControllers(change)) touched.push(String(change.key));
    expect(touched).to.deep.equal([]);
    const { backups } = await json('backup list');
    expect(backups.filter(({ reason }) => /before/.test(reason)).map(({ name }) => name)).to.deep.equal([
      outcome.safetyBackup,
    ]);
  });

  it("shows what happened to it in Kubernetes' terms, from the store alone too", async () => {
    await journalled();
    const fromStore = (line: string) =>
      run(CTL, [...line.split(' '), `--backup-store=${cluster.storeUrl}`, `--etcd-bin-dir=${ETCD_BIN_DIR}`]);
    const history = JSON.parse((await fromStore('k8s history cm settings -n shop -o json')).stdout).changes;
    expect(history.map(({ change }) => change)).to.deep.equal(['created', 'changed', 'deleted', 'created']);
    expect(history[1].manager).to.equal('kubectl-patch');
    expect(history[1].diff).to.include.members(['-  colour: red', '+  colour: green']);
    const secret = await ctl('k8s history secret/plain -n shop');
    expect(secret.stdout).to.include('password: (hidden)').and.not.include(btoa('first-password'));

    const { changes } = await json(`k8s diff ${beforeDeletion} live -n shop-test`);
    expect(
      changes
        .filter(({ resource }) => resource === 'configmaps')
        .map(({ name, change }) => `${name} ${change}`),
    ).to.deep.equal(['obsolete deleted', 'settings changed']);
    for (const [slip, words] of [
      ['-n shpo', 'neither moment has the namespace "shpo"'],
      ['deploy wbe -n shop', 'neither moment has deploy "wbe"'],
      ['--etcd-prefix /other', 'neither moment has objects under /other/'],
    ])
      expect((await ctl(`k8s diff live live ${slip}`)).stderr).to.include(words);
    expect((await json('k8s diff live live deploy web -n shop')).changes).to.deep.equal([]);
    const bytes = await ctl(
      `restore --to-revision ${beforeDeletion} --prefix /registry/configmaps/shop-test/ --dry-run`,
    );
    expect(bytes.stdout.replace(/\s+/g, ' '), bytes.stderr).to.include('use `etcd-manager-ctl k8s undelete`');
    const old = await fromStore(`k8s get deploy,secrets -A -l app=web -o name --at ${beforeDeletion}`);
    expect(old.stdout, old.stderr).to.equal('deployment.apps/web\nsecret/plain\n');
    expect(old.stderr).to.include('passed over 3 objects whose labels are encrypted');
    expect((await ctl('backup log /registry/namespaces/shop')).stderr).to.include(
      'k8s undelete namespaces shop',
    );
  });

  it('leaves no copy of the database behind when its reader leaves early', async () => {
    const workDir = path.join(cluster.dir, 'work');
    mkdirSync(workDir);
    const where = [
      `--backup-store=${cluster.storeUrl}`,
      `--etcd-bin-dir=${ETCD_BIN_DIR}`,
      `--work-dir=${workDir}`,
    ];
    const line = ['k8s', 'get', 'all', '-A', '-o', 'yaml', `--at=${beforeDeletion}`, ...where];
    const { code, stderr } = await run('bash', ['-o', 'pipefail', '-c', '"$@" | true', '-', CTL, ...line]);
    expect(code, stderr).to.equal(0);
    expect(stderr).not.to.match(/error|interrupted/);
    expect(readdirSync(workDir)).to.deep.equal([]);
  });

  it('prints every kind as kubectl does, and YAML that kubectl reads back', async () => {
    const { stored: usage, written } = await json('k8s top --limit 1000');
    expect(usage.namespaces[0].name).to.equal('shop');
    expect(written.objects.map(({ name }) => name)).to.include('namespace shop');
    // DeviceClasses alone are stored in another version than kubectl asks for by default.
    const resources = usage.resources
      .map(({ name }) => name.replace('.resource.', '.v1beta2.resource.'))
      .filter((name) => name !== '(other keys)');
    expect(resources.length).to.be.above(45);
    const idOf = ({ metadata }) => `${metadata.uid} ${metadata.resourceVersion}`;
    const kindsOf = (items) => [...new Set(items.map(({ kind }) => kind))].filter((kind) => kind !== 'Lease');
    // A few objects may change between the two reads, such as the only Node, which is marked unreachable after a minute.
    const { ours, theirs, compared } = await until('two reads that share each kind', async () => {
      const ours = await ctl(`k8s get ${resources.join()} -A -o json --show-managed-fields`);
      const theirs = new Map(
        (await get(`${resources.join()} -A --show-managed-fields`)).items.map((item) => [idOf(item), item]),
      );
      const compared = JSON.parse(ours.stdout).items.filter((item) => theirs.has(idOf(item)));
      expect(kindsOf(compared)).to.have.members(kindsOf([...theirs.values()]));
      return { ours, theirs, compared };
    });
    expect(ours.stderr.match(/^(error|warning).*/gm)).to.deep.equal(
      ['shop-test/sealed', 'shop/owned-and-sealed', 'shop/sealed'].map(
        (name) =>
          `error: secret ${name} is encrypted with the aesgcm key "first", which only kube-apiserver has; it is left out`,
      ),
    );
    const differing = compared.filter((item) => !isDeepStrictEqual(item, theirs.get(idOf(item))));
    expect(differing).to.deep.equal(differing.map((item) => theirs.get(idOf(item))));

    const yaml = file('shop.yaml', (await ctl('k8s get cm,wd -n shop -o yaml')).stdout);
    const replaced = await kubectl('replace --dry-run=server --validate=false -o json -f', yaml);
    expect(replaced.split(/(?<=^})\n(?={)/m).map((text) => JSON.parse(text))).to.deep.equal(
      (await get('cm,wd -n shop')).items,
    );
    expect(replaced).to.include('9007199254740993');
  });

  it('names what was deleted before it, and exits 1 where a node port has been taken', async () => {
    await kubectl('create namespace bar');
    await kubectl('create service nodeport tap -n bar --tcp=80 --node-port=30090');
    await kubectl('create configmap menu -n bar');
    await kubectl('delete configmap menu -n bar');
    await kubectl('delete namespace bar --wait=false');
    await until('the namespace to go', async () => !(await stored('namespaces/bar')));
    await kubectl('create service nodeport other --tcp=80 --node-port=30090');
    const { plan } = await json('k8s undelete ns bar --dry-run');
    const [, earlier] = /^configmap bar\/menu had been deleted .* --at (\d+)$/m.exec(
      plan.warnings.join('\n'),
    );
    const { code, stdout, stderr } = await ctl(`k8s undelete ns bar --at ${earlier} --yes`);
    expect(code, stderr).to.equal(1);
    expect(stdout).to.match(/^partly done[^]*service bar\/tap had node port 30090/);
    expect(await kubectl('get cm/menu -n bar -o name')).to.equal('configmap/menu\n');
    expect(await stored('services/specs/bar/tap')).to.equal(undefined);
  });

  it('gets an earlier version of an object back through kubectl', async () => {
    const guide = new Guide(cluster.dir, { KUBECONFIG: api.kubeconfig(), HOME: cluster.dir });
    const [{ revision }] = (await json('k8s history cm settings -n shop')).changes;
    guide.open('undo.md', 'Put back an earlier version of an object', { 48212: revision });
    expect(await guide.run(cluster)).to.include(`revision ${revision}`);
    await guide.run(cluster);
    expect((await get('cm settings -n shop')).data).to.deep.equal({ colour: 'red' });
  });

  it('gets a deleted CRD back with its objects, and is still whole a minute later', async () => {
    await kubectl('delete crd widgets.example.com');
    await until(
      'what the widget owned to be collected',
      async () => !(await stored('secrets/shop/owned')) && !(await stored('secrets/shop/owned-and-sealed')),
    );
    const { plan } = await ctlJson(cluster, ...CRD, '--yes');
    expect(plan.created.names).to.deep.equal([
      'customresourcedefinition.apiextensions.k8s.io widgets.example.com',
      'widget.example.com shop/blue',
      'secret shop/owned',
    ]);
    expect(plan.warnings.join()).to.include('secret shop/owned-and-sealed went missing too');
    await ctlJson(cluster, ...SECRET, '--yes');
    await delay(Math.max(0, undeletedMs + 60_000 - performance.now()));
    expect(await shop()).to.deep.equal({ uids, pods: 'db,web,web', claim: 'Bound' });
  });
});
