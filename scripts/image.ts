import { inTempDir, script } from './command.js';
import { buildImageBase } from './packaging/image-base.js';
import { buildImage } from './packaging/image-files.js';

// The base is fetched anew each time, for the distribution's latest security fixes.
await script(() =>
  inTempDir(async (base) => {
    await buildImageBase(base);
    console.log(await buildImage(base, 'release'));
  }),
);
