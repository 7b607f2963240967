// Generates the protobuf code and bundles both programs into dist/. A tree-shaken bundle starts in
// half the time of the plain modules and idles in less than half the memory.
import { execFileSync } from 'node:child_process';
import { cp, readFile, rm, writeFile } from 'node:fs/promises';
import { createRequire, isBuiltin } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { build } from 'esbuild';
import { bundledLicenses } from './licenses.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const dist = path.join(root, 'dist');

/** These libraries read .proto files from beside their own code, so the files move to dist/vendor. */
const READ_PROTOS = ['etcd3', 'grpc-health-check', '@grpc/reflection/build'];

const vendorProtos = {
  name: 'vendor-protos',
  setup(bundler) {
    for (const name of READ_PROTOS) {
      bundler.onLoad({ filter: new RegExp(`node_modules/${name}/.*\\.js$`) }, async (file) => {
        const folder = path.dirname(file.path.slice(file.path.lastIndexOf(`${name}/`)));
        const moved = `(__distDir + ${JSON.stringify(`vendor/${folder}`)})`;
        return { contents: (await readFile(file.path, 'utf8')).replaceAll('__dirname', moved) };
      });
    }
  },
};

/** Leaves out what only slows each start. */
const leanLibraries = {
  name: 'lean-libraries',
  setup(bundler) {
    // Only the certificate encoder is used. It requires ciphers and RSA, which encoding never calls.
    bundler.onLoad({ filter: /node_modules\/node-forge\/lib\/index\.js$/ }, () => ({
      contents: "module.exports = require('./forge'); module.exports.pki = { rsa: {} }; require('./x509');",
    }));
    bundler.onLoad({ filter: /node_modules\/node-forge\/lib\/(aes|des|mgf|pem|pss|rsa)\.js$/ }, () => ({
      contents: '',
    }));
    // grpc-js would read .proto files only for channelz and load reports, which are not served.
    bundler.onResolve({ filter: /^@grpc\/proto-loader$/ }, ({ importer }) =>
      importer.includes('/@grpc/grpc-js/') ? { external: true } : undefined,
    );
    // The AWS SDK's schemas write keys as `[constant]:`, which the bundler takes for a side effect. Spelt out, the
    // unused ones go. All of EC2's would cost an idle daemon on Node 24 over 20 MB.
    bundler.onLoad({ filter: /node_modules\/@aws-sdk\/.*\/schemas_0\.js$/ }, async (file) => {
      const source = await readFile(file.path, 'utf8');
      const constants = new Map(
        [...source.matchAll(/^const (_\w+) = (".*");$/gm)].map((match) => match.slice(1)),
      );
      return {
        contents: source.replace(/\[(_\w+)\]:/g, (key, name) =>
          constants.has(name) ? `${constants.get(name)}:` : key,
        ),
      };
    });
    // Wrapping measures text as tables do. Its own, newer copy loads ICU's segmenter on import.
    const stringWidth = createRequire(import.meta.url).resolve('string-width');
    bundler.onResolve({ filter: /^string-width$/ }, () => ({ path: stringWidth }));
  },
};

/**
 * An `import` of one of Node's modules reads all its exports, and so loads what Node means to load on demand: on
 * Node 24, `node:http` brings in all of `fetch`. Each importer gets a module that reads only what it uses.
 */
const builtinsOnDemand = {
  name: 'builtins-on-demand',
  setup(bundler) {
    const namespace = 'builtin';
    bundler.onResolve({ filter: /^[\w:/]+$/ }, ({ path: name, kind, importer }) =>
      kind === 'import-statement' && isBuiltin(name)
        ? { namespace, path: name, suffix: `?${path.relative(root, importer)}`, sideEffects: false }
        : undefined,
    );
    bundler.onLoad({ namespace, filter: /./ }, async ({ path: name }) => {
      const names = Object.keys(await import(name)).filter((each) => each !== 'default');
      const whole = `require(${JSON.stringify(name)})`;
      const parts = names.map(
        (each) => `export const ${each} = /* @__PURE__ */ Reflect.get(whole, '${each}');`,
      );
      return { contents: `const whole = ${whole}; export default whole; ${parts.join('')}` };
    });
  },
};

const buf = (...args) =>
  execFileSync(path.join(root, 'node_modules/.bin/buf'), args, {
    cwd: root,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
const describe = (...input) =>
  fromBinary(
    FileDescriptorSetSchema,
    buf('build', ...input, '--as-file-descriptor-set', '--exclude-source-info', '--output=-'),
  ).file;

buf('generate');
await rm(dist, { recursive: true, force: true });
const settings = {
  absWorkingDir: root,
  outdir: dist,
  bundle: true,
  splitting: true,
  // Names stay, for stack traces. Shortening them, and then naming each function again, costs 3 MB of heap.
  minifyWhitespace: true,
  minifySyntax: true,
  sourcemap: true,
  sourcesContent: false,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  mainFields: ['module', 'main'],
  // write-file-atomic hashes it into its temporary names, and an ES module has none.
  define: { __filename: 'import.meta.url' },
  plugins: [vendorProtos, leanLibraries, builtinsOnDemand],
  banner: {
    js: [
      "import { createRequire as __createRequire } from 'node:module';",
      "import { fileURLToPath as __toPath } from 'node:url';",
      'const require = __createRequire(import.meta.url);',
      "const __distDir = __toPath(new URL('.', import.meta.url));",
    ].join(''),
  },
  metafile: true,
  logLevel: 'warning',
};
// Bundled together, each program would be cut into a hundred files wherever the other loads something on demand.
const bundles = await Promise.all(
  Object.entries({
    'etcd-manager': 'src/daemon/main.ts',
    'etcd-manager-ctl': 'src/ctl/main.ts',
    'token-program': 'src/runtime/rest/token-program.ts',
  }).map(([name, source]) => build({ ...settings, entryPoints: { [name]: source } })),
);
for (const name of READ_PROTOS) {
  await cp(path.join(root, 'node_modules', name, 'proto'), path.join(dist, 'vendor', name, 'proto'), {
    recursive: true,
  });
}
// For gRPC's health service and reflection.
const api = [
  ...describe('proto', '--path=proto/etcdmanager', '--exclude-path=proto/etcdmanager/v1/daemon.proto'),
  ...describe('node_modules/grpc-health-check/proto'),
];
await writeFile(
  path.join(dist, 'api.json'),
  JSON.stringify({
    services: api.flatMap((file) => file.service.map(({ name }) => `${file.package}.${name}`)),
    descriptors: api.map((file) => Buffer.from(toBinary(FileDescriptorProtoSchema, file)).toString('base64')),
  }),
);
const inputs = bundles
  .flatMap(({ metafile }) => Object.keys(metafile.inputs))
  .filter((input) => !input.startsWith('builtin:'));
await writeFile(path.join(dist, 'LICENSES.txt'), await bundledLicenses(root, inputs));
