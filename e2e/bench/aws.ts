// On AWS: the time from a volume being attached to its etcd serving, and the idle daemon's memory. Needs root.
// Usage: npm run bench -- aws, or with the path of an unpacked release's bin/etcd-manager as this file's argument.
import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { AwsCluster, VOLUME_MIB } from '../../test/aws-bed/cluster.js';
import { untilOrExplain } from '../../test/aws-bed/programs.js';

const SERVING_TARGET_MS = 3000;
const MEMORY_TARGET_MB = 110;
const CALLS_A_MINUTE_TARGET = 2;
const REPLACEMENTS = 5;
/** Long enough for two polls of discovery. */
const IDLE_MS = 130_000;

const cluster = await AwsCluster.start(3);
const { bed } = cluster;
if (process.argv[2]) cluster.daemonCommand = [process.argv[2]];
const whole = (instance) =>
  cluster.statusWhen(
    instance,
    'a healthy cluster',
    ({ health, members }) => health === 'healthy' && members.length === 3,
  );

try {
  const instances = [];
  for (const zone of 'abc') {
    await bed.volume(`${zone}/a,b,c`, { zone, sizeMib: VOLUME_MIB });
    instances.push(await cluster.launch(zone));
  }
  await whole(instances[0]);

  let attachedMs = 0;
  const present = bed.ec2.onVolumeAttached;
  bed.ec2.onVolumeAttached = (volume) => ((attachedMs = performance.now()), present(volume));
  const timesMs = [];
  for (let round = 0; round < REPLACEMENTS; round++) {
    await bed.terminate(instances[2]);
    instances[2] = await cluster.launch('c');
    const written = async () => {
      // A new connection each time, so that no back-off of the client's is measured.
      const client = cluster.etcd(instances[2].address);
      const put = client.raw.kv.put({ key: Buffer.from('bench') }, { deadline: Date.now() + 5000 });
      return put.finally(() => client.close());
    };
    await untilOrExplain('a write through the new instance', written, () => cluster.log, 50);
    timesMs.push(Math.round(performance.now() - attachedMs));
    await whole(instances[0]);
  }

  const { leader } = await whole(instances[0]);
  await delay(10_000);
  bed.front.calls.length = 0;
  await delay(IDLE_MS);
  const idle = instances.map(({ id, daemon }, index) => ({
    name: `etcd-${'abc'[index]}`,
    memoryMb: Math.round(
      (Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${daemon.pid()}/status`, 'utf8'))[1]) * 1024) / 1e6,
    ),
    calls: bed.front.calls.filter(({ caller }) => caller === id).length,
  }));

  console.log(`attached to first write: ${timesMs.join(', ')} ms (target ${SERVING_TARGET_MS})`);
  for (const { name, memoryMb, calls } of idle) {
    const role = name === leader ? 'leader' : 'follower';
    console.log(
      `${name}, idle ${role}: ${memoryMb} MB (target ${MEMORY_TARGET_MB}), ${calls} EC2 calls in ${IDLE_MS / 1000} s`,
    );
  }
  const mostCalls = (CALLS_A_MINUTE_TARGET * IDLE_MS) / 60_000;
  const isOver = ({ memoryMb, calls }) => memoryMb > MEMORY_TARGET_MB || calls > mostCalls;
  if (Math.max(...timesMs) > SERVING_TARGET_MS || idle.some(isOver)) {
    console.log('a target was missed');
    process.exitCode = 1;
  }
} finally {
  await bed.close();
}
