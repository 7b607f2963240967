import { inTempDir, script } from './command.js';
import { buildNodeRuntime } from './packaging/node-runtime.js';
import { buildRelease } from './packaging/release-files.js';

// Node is fetched anew each time, for its latest security fixes.
await script(() =>
  inTempDir(async (runtime) => {
    await buildNodeRuntime(runtime);
    console.log(await buildRelease('release', { runtime }));
  }),
);
