// Runs this daemon beside kOps' real one. Usage: PEER_BIN=DIR npm run interop -- [SCENE]...
import { Serial } from '../../src/runtime/serial.js';
import { etcdVersion } from '../../test/parts/programs.js';
import { goPrograms, refuse } from './go-programs.js';
import { MixedHosts } from './mixed-hosts.js';
import { SCENES } from './scenes.js';

const programs = goPrograms();
if (['3.4', '3.5'].some((series) => etcdVersion(series) === series))
  refuse('it needs etcd 3.4 and 3.5: run "npm run parts"');
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SCENES);
if (chosen.some((name) => !(name in SCENES))) refuse(`the scenes are ${Object.keys(SCENES).join(', ')}`);

/** Go daemons that take over a minute to make their keys never form a cluster, so they do not compete. */
const formations = new Serial();

async function play(name: string): Promise<boolean> {
  const mixed = await MixedHosts.create(programs, etcdVersion('3.4'));
  try {
    await formations.run(async () => {
      for (const host of mixed.hosts) await mixed.replace(host, 'go');
      await mixed.untilServing();
    });
    await mixed.settle();
    await SCENES[name](mixed, (text) => console.log(`ok      ${name}: ${text}`));
    return true;
  } catch (error) {
    console.error(mixed.logs());
    console.error(error);
    console.log(`FAILED  ${name}: ${error.message.split('\n')[0].slice(0, 200)}`);
    return false;
  } finally {
    await mixed.close();
  }
}

// A scene mostly waits for the Go daemons' cycles, so they run side by side.
const failed = (await Promise.all(chosen.map(play))).filter((passed) => !passed).length;
console.log(`${chosen.length - failed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
