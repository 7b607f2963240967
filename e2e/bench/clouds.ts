// The idle daemon's memory on each of the other clouds, and what a daemon on AWS loads of their code. Needs root.
// Usage: npm run bench -- clouds. The daemons run on the Node that a release carries, or on the one that is this file's argument.
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { AwsCluster, VOLUME_MIB } from '../../test/aws-bed/cluster.js';
import { azure } from '../../test/cloud-bed/azure.js';
import { CloudBed } from '../../test/cloud-bed/bed.js';
import { cloudCluster } from '../../test/cloud-bed/cluster.js';
import { digitalOcean } from '../../test/cloud-bed/digital-ocean.js';
import { gce } from '../../test/cloud-bed/gce.js';
import { hetzner } from '../../test/cloud-bed/hetzner.js';
import { NODE_RUNTIME } from '../../test/parts/programs.js';
import { DAEMON } from '../harness/programs.js';
import { residentMb } from './shared/process-usage.js';

const MEMORY_TARGET_MB = 100;
/** Long enough for two polls of discovery. */
const IDLE_MS = 130_000;
const NODE = path.join(NODE_RUNTIME, 'libexec/node');
const OTHER_CLOUDS =
  /src\/(clouds\/(?!aws\/|open\.ts)|runtime\/rest\/|store\/(gcs|azure|rest)\/)|@azure\/|google-auth|fast-xml/;

const settled = (cluster, host, count) =>
  cluster.statusWhen(
    host,
    'a healthy cluster with a backup',
    ({ health, members, backups }) => health === 'healthy' && members.length === count && backups?.newest,
  );

/** All that is resident, and the part of it that is not Node's own files, which every daemon on a host shares. */
function memoryMb({ daemon }): [all: number, own: number] {
  const [all, own] = (['now', 'own'] as const).map((which) => Math.round(residentMb(daemon.pid(), which)));
  return [all, own];
}

/** The clusters form one after another, and then idle together. */
async function idleOn(fakes): Promise<boolean> {
  const worlds = [];
  try {
    for (const fake of fakes) {
      const [bed, hosts] = [await CloudBed.start(fake, { machines: true }), []];
      worlds.push({ bed, hosts });
      const cluster = await cloudCluster(bed);
      // As a release's launcher starts it.
      cluster.daemonCommand = ['env', 'MALLOC_ARENA_MAX=1', process.argv[2] ?? NODE, DAEMON];
      for (const zone of 'abc') bed.volume(zone, { zone, sizeMib: VOLUME_MIB });
      for (const zone of 'abc') hosts.push(await cluster.launch(zone));
      await settled(cluster, hosts[0], 3);
    }
    await delay(10_000);
    for (const { bed } of worlds) bed.api.exchanges.length = 0;
    await delay(IDLE_MS);
    const peaks = worlds.map(({ bed, hosts }) => {
      const memory = hosts.map(memoryMb);
      console.log(
        `${bed.fake.provider}: idle daemons take ${memory.map(([all]) => all).join(', ')} MB (target ${MEMORY_TARGET_MB}), ` +
          `of which ${memory.map(([, own]) => own).join(', ')} MB are not shared, ` +
          `and together made ${bed.api.exchanges.length} calls in ${IDLE_MS / 1000} s`,
      );
      return Math.max(...memory.map(([all]) => all));
    });
    return Math.max(...peaks) < MEMORY_TARGET_MB;
  } finally {
    for (const { bed } of worlds) await bed.close();
  }
}

/** Notes each file that the daemon loads, and reads in its source map what is in it. */
async function loadsOnAws(): Promise<boolean> {
  const cluster = await AwsCluster.start(1);
  const { bed } = cluster;
  try {
    const [hook, notes] = [`${bed.dir}/hook.cjs`, `${bed.dir}/loaded`];
    writeFileSync(
      hook,
      `const { appendFileSync } = require('fs');
      const note = (url) => appendFileSync(${JSON.stringify(notes)}, url + '\\n');
      require('module').registerHooks({ load: (url, context, next) => (note(url), next(url, context)) });`,
    );
    cluster.daemonCommand = [NODE, '--require', hook, DAEMON];
    await bed.volume('a/a', { zone: 'a', sizeMib: VOLUME_MIB });
    await settled(cluster, await cluster.launch('a'), 1);
    const sources = readFileSync(notes, 'utf8')
      .match(/^file:.*\.js$/gm)
      .flatMap((url) => JSON.parse(readFileSync(new URL(`${url}.map`), 'utf8')).sources);
    const foreign = sources.filter((source) => OTHER_CLOUDS.test(source));
    console.log(
      `aws: of ${sources.length} source files loaded, ${foreign.length} are other clouds'`,
      ...foreign,
    );
    return foreign.length === 0 && sources.some((source) => source.includes('src/clouds/aws/'));
  } finally {
    await bed.close();
  }
}

const met = [await loadsOnAws(), await idleOn([gce, azure, hetzner, digitalOcean])];
if (met.includes(false)) {
  console.log('a target was missed');
  process.exitCode = 1;
}
