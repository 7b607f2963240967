import path from 'node:path';
import type { ClusterSpec } from '../../cluster/spec.js';
import { defaulted, optional } from '../../options/option.js';
import { filePath, plainText, typedVersion } from '../../options/value-kinds.js';
import { invalid, refused } from '../../runtime/errors.js';
import type { ObjectStore } from '../../store/object-store.js';
import { ARCHIVE_OPTIONS, defineCommand } from '../command.js';
import { readHosts } from '../init/hosts.js';

const HINT =
  'for example: etcd-manager-ctl init etcd-a=10.0.0.1 etcd-b=10.0.0.2 etcd-c=10.0.0.3 --backup-store s3://bucket/etcd --etcd-version 3.5.30';

export const init = defineCommand({
  name: 'init',
  arguments: '<hosts...>',
  summary: "Write a new cluster's keys, settings and spec",
  details:
    "Give each host as NAME=ADDRESS, with --backup-store and --etcd-version. It writes a folder for each host, with the CAs, the backup key, the daemon's settings and kube-apiserver's certificate, and puts the spec in the store. Each host also gets a copy of --env-file. It replaces no file, and refuses a store that a cluster has used.",
  options: {
    'etcd-version': optional(typedVersion, 'Such as 3.5.30.'),
    'out-dir': defaulted(filePath('DIR'), 'etcd-hosts', 'Where the files go.'),
    'data-dir': defaulted(plainText('DIR'), '/var/lib/etcd-manager', 'Where each host keeps its data.'),
  },
  refuses: {
    options: [...['endpoint', 'pki-dir', 'cert', 'key', 'cacert', 'insecure'], ...ARCHIVE_OPTIONS],
    because: "it makes new keys, and calls no daemon. Add other settings to each host's main.yaml",
  },
  examples: ['init a=10.0.0.1 --backup-store /share --etcd-version 3.5.30'],
  async run(context, { 'etcd-version': etcdVersion, 'out-dir': out, 'data-dir': dataDir }, args) {
    const { specProblem } = await import('../../cluster/spec.js');
    const { writeSpec } = await import('../../store/control-files.js');
    const { parseStoreUrl } = await import('../../store/store-url.js');
    const { requireUnused, writeHostFolders } = await import('../init/host-folders.js');
    const { nextSteps, nextStepsText } = await import('../init/next-steps.js');

    const {
      'backup-store': url,
      'cluster-name': clusterName = 'etcd',
      'env-file': envFile,
    } = context.options;
    const hosts = readHosts(args);
    if (!url) throw invalid('init needs --backup-store', HINT);
    if (!etcdVersion) throw invalid('init needs --etcd-version', HINT);
    const spec = { memberCount: hosts.length, etcdVersion };
    const problem = specProblem(spec);
    if (problem) throw invalid(problem, 'give the version that is installed on the hosts, such as 3.5.30');
    if (!path.isAbsolute(dataDir))
      throw invalid(
        '--data-dir is a path on the hosts, so it must begin with /',
        'the default is /var/lib/etcd-manager',
      );
    const location = parseStoreUrl(url);
    const isDirectory = location.kind === 'file';
    // Most often a bucket whose s3:// was forgotten, which would become a folder that only this machine has.
    if (isDirectory && !path.isAbsolute(location.root))
      throw invalid(
        '--backup-store is neither a URL nor a path that begins with /',
        'give a bucket, such as s3://bucket/etcd, or a directory that every host shares',
      );
    const storeUrl = isDirectory ? path.resolve(location.root) : url;
    if (isDirectory && path.relative(storeUrl, out).split(path.sep)[0] !== '..')
      throw invalid(
        `${out} is inside the store, where every reader of the backups would get their key and the CAs`,
        'give an --out-dir outside the store',
      );

    const outDir = path.relative('.', out).startsWith('..') ? out : path.relative('.', out) || '.';

    await requireUnused(outDir);
    const store = await context.store({ create: true });
    await requireNoCluster(store);
    await requireNoOtherSpec(store, spec);
    await store.checkConditionalWrites();
    const cluster = { clusterName, hosts, storeUrl, dataDir, envFile, outDir };
    const backupKeyId = await writeHostFolders(cluster, () => writeSpec(store, spec));
    context.output.report(
      { outDir, store: storeUrl, spec, backupKeyId, ...nextSteps(cluster) },
      nextStepsText,
    );
  },
});

/** New CAs and a new key would be of no use to that cluster, and the spec would resize or upgrade it. */
async function requireNoCluster(store: ObjectStore): Promise<void> {
  const { listBackupNames } = await import('../../archive/catalog.js');
  const { hasCreatedMarker } = await import('../../store/control-files.js');
  const { RECORD_KEY } = await import('../../store/record-object.js');
  const isUsed =
    (await hasCreatedMarker(store)) ||
    (await store.get(RECORD_KEY)) ||
    (await listBackupNames(store)).length > 0;
  if (!isUsed) return;
  throw refused(
    `the store ${store.url} already holds a cluster or its backups`,
    'nothing was changed. Give a new cluster a store or a prefix of its own. To bring the old cluster back on new hosts, see docs/guides/disasters.md',
  );
}

/** Hosts that have not started yet would form their cluster with the new size and version. */
async function requireNoOtherSpec(
  store: ObjectStore,
  { memberCount, etcdVersion }: ClusterSpec,
): Promise<void> {
  const { bareVersion } = await import('../../cluster/spec.js');
  const { readSpec } = await import('../../store/control-files.js');
  const stored = await readSpec(store);
  if (!stored) return;
  if (stored.memberCount === memberCount && bareVersion(stored.etcdVersion) === bareVersion(etcdVersion))
    return;
  throw refused(
    `the store ${store.url} already has another spec: member count ${stored.memberCount}, etcd ${stored.etcdVersion}`,
    `nothing was changed. If that is another cluster's, give this one a prefix of its own. If it was a mistake, first run \`etcd-manager-ctl configure-cluster --backup-store ${store.url} --member-count ${memberCount} --etcd-version ${etcdVersion}\``,
  );
}
