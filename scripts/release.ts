import { script } from './command.js';
import { buildRelease } from './packaging/release-files.js';

await script(async () => console.log(await buildRelease('release')));
