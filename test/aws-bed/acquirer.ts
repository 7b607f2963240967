// Runs on a test's machine: acquires a volume as the daemon does, and reports as lines of JSON.
import { openPlatform } from '../../src/daemon/platform.js';
import { systemClock } from '../../src/runtime/clock.js';
import { explain } from '../../src/runtime/errors.js';
import { systemRandom } from '../../src/runtime/random.js';

const report = (event) => console.log(JSON.stringify(event));
const say = (line) => report({ log: line });
const { clockSpeed = 10, ...given } = JSON.parse(process.argv[2]);
// Fast, so that tests need not sit out the back-off.
const clock = {
  ...systemClock,
  after: (delayMs, callback) => systemClock.after(delayMs / clockSpeed, callback),
};
const log = { debug: say, info: say, warn: say, error: say };
const { signal } = new AbortController();

const options = { peers: [], volumeProvider: 'aws', env: process.env, ...given };
const { volumes } = await openPlatform(options, { clock, random: systemRandom, log });
const volume = await volumes.acquire({ signal, onWaiting: (waiting) => report({ waiting }) });
process.on('SIGHUP', async () => report({ verified: await volume.verify().then(() => 'sound', explain) }));
report({ volume });
await volume.maintain(signal);
