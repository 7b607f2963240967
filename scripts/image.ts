import path from 'node:path';
import { inTempDir, script } from './command.js';
import { buildImageBase } from './packaging/image-base.js';
import { buildImage } from './packaging/image-files.js';
import { buildNodeRuntime } from './packaging/node-runtime.js';

// The base and Node are fetched anew each time, for their latest security fixes.
await script(() =>
  inTempDir(async (work) => {
    const [base, runtime] = [path.join(work, 'base'), path.join(work, 'runtime')];
    await Promise.all([buildImageBase(base), buildNodeRuntime(runtime)]);
    console.log(await buildImage(base, 'release', { runtime }));
  }),
);
