// Reading a past moment in Kubernetes' terms. BENCH_OBJECTS=100000 chooses the size of the cluster.
import { randomBytes, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { message, protobufValue } from '../../test/kubernetes/values.js';
import { DEFAULT_ETCD } from '../../test/parts/programs.js';
import { TestCluster } from '../harness/cluster.js';
import { Keyspace } from '../harness/keyspace.js';
import { backUp } from '../harness/restoring.js';
import { residentMb } from './shared/process-usage.js';
import { runCount, sample } from './shared/statistics.js';
import { printResults, type Row } from './shared/table.js';

const OBJECTS = Number(process.env.BENCH_OBJECTS ?? 100_000);
const LATER_WRITES = 2000;
const PER_TXN = 100;
const WORDS = Array.from({ length: 400 }, () => randomBytes(6).toString('hex'));
const PRINT_PEAK = `process.on('exit', () => console.error('peak', process.resourceUsage().maxRSS))`;

/** A Pod of about 2 kB, in one of 100 namespaces. */
function pod(serial: number) {
  const [name, namespace] = [`pod-${serial}`, `team-${serial % 100}`];
  const word = () => WORDS[Math.floor(Math.random() * WORDS.length)];
  const label = message([1, 'app'], [2, `app-${serial % 1000}`]);
  const metadata = message(
    [1, name],
    [3, namespace],
    [5, randomUUID()],
    [8, message([1, 1.7e9])],
    [11, label],
  );
  const variables = Array.from({ length: 60 }, (): [number, Uint8Array] => [
    7,
    message([1, word()], [2, word()]),
  ]);
  const value = protobufValue(
    'v1',
    'Pod',
    [1, metadata],
    [2, message([2, message([1, 'main'], ...variables)])],
  );
  return { key: Buffer.from(`/registry/pods/${namespace}/${name}`), value };
}

const cluster = await TestCluster.create({ hosts: 1 });
try {
  await cluster.start();
  const keys = new Keyspace(cluster);
  const { kv } = keys.client.raw;
  for (let done = 0; done < OBJECTS; done += PER_TXN)
    await kv.txn({ success: Array.from({ length: PER_TXN }, (_, n) => ({ request_put: pod(done + n) })) });
  await backUp(cluster);
  for (let done = 0; done < LATER_WRITES; done += PER_TXN)
    await Promise.all(Array.from({ length: PER_TXN }, (_, n) => kv.put(pod(done + n))));
  const revision = await keys.client.linearizableRevision();
  await keys.untilJournalled(revision);

  const { pid } = cluster.hosts[0].daemon;
  cluster.env.NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(PRINT_PEAK)}`;
  const rows: Row[] = [];
  for (const [line, wanted] of [
    ['k8s top', `${OBJECTS} keys`],
    ['k8s get pod pod-7 -n team-7', 'name: pod-7'],
    ['k8s get pods -A', `pod/pod-${OBJECTS - 1} `],
  ]) {
    const runs = await sample(async () => {
      // This resets the peak.
      writeFileSync(`/proc/${pid}/clear_refs`, '5');
      const startMs = performance.now();
      const { stdout, stderr } = await cluster.ctl(...line.split(' '), `--at=${revision - 1n}`);
      if (!stdout.includes(wanted)) throw new Error(`${line} did not print "${wanted}": ${stderr}`);
      const ctlMb = (Number(/peak (\d+)/.exec(stderr)[1]) * 1024) / 1e6;
      return { seconds: (performance.now() - startMs) / 1000, daemonMb: residentMb(pid, 'peak'), ctlMb };
    }, runCount(3));
    rows.push(
      { what: `\`${line}\``, samples: runs.map(({ seconds }) => seconds), unit: 's', target: 10 },
      {
        what: "The daemon's peak memory",
        samples: runs.map(({ daemonMb }) => daemonMb),
        unit: 'MB',
        target: 200,
      },
      { what: "The ctl's peak memory", samples: runs.map(({ ctlMb }) => ctlMb), unit: 'MB', target: 200 },
    );
  }
  printResults(
    rows,
    `etcd ${DEFAULT_ETCD}, one member, ${OBJECTS} Pods of 2 kB, ${LATER_WRITES} revisions after a backup`,
  );
} finally {
  await cluster.close();
}
