import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type Plugin } from 'esbuild';

const here = (file: string) => fileURLToPath(new URL(file, import.meta.url));
const SRC = here('../../src/');
const STAND_INS = JSON.stringify(here('seams/stand-ins.ts'));

/** The product's calls that leave the thread and have no interface of their own. seams/stand-ins.ts has each. */
const REPLACED: Record<string, string[]> = {
  'node:crypto': ['subtle'],
  'node:zlib': ['gzip', 'createGunzip'],
  'etcd/watch-stream.js': ['openWatch'],
  'archive/open-backup.js': ['openBackup'],

  'journal/snapshot-digests.js': ['digestsOfSnapshot'],
  'snapshot/work-space.js': ['sweepTemporaryDirectories'],
  'journal/replay.js': ['snapshotOfMoment', 'advanceSnapshot', 'openMoment', 'replayOnto'],
};
/** Whatever else the product loads on demand, no run uses. */
const ON_DEMAND = ['archive/drill.js', 'journal/drill.js'];

const standIns: Plugin = {
  name: 'stand-ins',
  setup(bundler) {
    bundler.onResolve({ filter: /^node:|\.js$/ }, ({ path: wanted, importer, resolveDir, kind }) => {
      if (!importer.startsWith(SRC)) return undefined;
      const name = wanted.startsWith('.') ? path.relative(SRC, path.join(resolveDir, wanted)) : wanted;
      if (kind !== 'dynamic-import') return REPLACED[name] && { path: name, namespace: 'stand-in' };
      // The drill takes only its scratch etcd's settings from here.
      if (name === 'journal/replay.js') return { path: name, namespace: 'empty' };
      return ON_DEMAND.includes(name) ? undefined : { path: wanted, external: true };
    });
    bundler.onResolve({ filter: /^etcd3$/ }, ({ path }) => ({ path, namespace: 'empty' }));
    bundler.onLoad({ filter: /./, namespace: 'empty' }, () => ({ contents: 'module.exports = {};' }));
    bundler.onResolve({ filter: /^\//, namespace: 'stand-in' }, ({ path }) => ({ path, sideEffects: false }));
    bundler.onLoad({ filter: /./, namespace: 'stand-in' }, ({ path: name }) => {
      const real = JSON.stringify(name.startsWith('node:') ? name : SRC + name.replace(/js$/, 'ts'));
      return { contents: `export * from ${real}; export { ${REPLACED[name]} } from ${STAND_INS};` };
    });
  },
};

/** Writes the simulator and the product into one file. The plugin changes the source on the way. */
export async function bundle(outfile: string, plugin?: Plugin): Promise<void> {
  await build({
    entryPoints: [here('worker.ts')],
    outfile,
    bundle: true,
    platform: 'node',
    target: 'node20',
    logLevel: 'error',
    plugins: plugin ? [plugin, standIns] : [standIns],
  });
}
