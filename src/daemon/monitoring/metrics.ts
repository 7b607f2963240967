import { readdirSync } from 'node:fs';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { AWS_RESULTS, type AwsAttempt } from '../../runtime/aws-attempts.js';
import { GAUGES } from './gauges.js';
import type { Reading } from './reading.js';

/** prom-client's default set would wake an idle daemon a hundred times a second. */
const OF_THE_PROCESS = {
  process_resident_memory_bytes: { help: 'Resident memory.', read: () => process.memoryUsage.rss() },
  process_open_fds: { help: 'Open file descriptors.', read: () => readdirSync('/proc/self/fd').length - 1 },
  process_start_time_seconds: { help: 'When the daemon started.', read: () => performance.timeOrigin / 1000 },
};

/** One daemon's metrics, in Prometheus' text format. */
export class Metrics {
  readonly registry = new Registry();
  readonly #gauges = GAUGES.map(({ name, help, labels, read }) => ({
    read,
    gauge: new Gauge({ name: `etcd_manager_${name}`, help, labelNames: labels, registers: [this.registry] }),
  }));
  readonly #awsRequests = new Counter({
    name: 'etcd_manager_aws_requests_total',
    help: 'Requests to AWS or an S3 look-alike, retries included.',
    labelNames: ['service', 'operation', 'result'],
    registers: [this.registry],
  });
  readonly #awsDuration = new Histogram({
    name: 'etcd_manager_aws_request_duration_seconds',
    help: 'How long they took.',
    labelNames: ['service'],
    buckets: [0.01, 0.03, 0.1, 0.3, 1, 3, 10],
    registers: [this.registry],
  });

  constructor(clusterName: string) {
    const registers = [this.registry];
    this.registry.setDefaultLabels({ etcd_cluster: clusterName });
    for (const [name, { help, read }] of Object.entries(OF_THE_PROCESS)) {
      const gauge: Gauge = new Gauge({ name, help, registers, collect: () => gauge.set(read()) });
    }
    const cpu: Counter = new Counter({
      name: 'process_cpu_seconds_total',
      help: 'Time spent on a core.',
      registers,
      collect() {
        const { user, system } = process.cpuUsage();
        cpu.reset();
        cpu.inc((user + system) / 1e6);
      },
    });
  }

  count({ service, operation, result, durationMs }: AwsAttempt): void {
    // A series that is born at 1 shows no increase, which would hide the first failure.
    for (const each of AWS_RESULTS)
      this.#awsRequests.inc({ service, operation, result: each }, Number(each === result));
    this.#awsDuration.observe({ service }, durationMs / 1000);
  }

  text(reading: Reading): Promise<string> {
    for (const { gauge, read } of this.#gauges) {
      gauge.reset();
      // A gauge with no labels is reset to a sample of 0.
      gauge.remove({});
      for (const [labels, value] of read(reading)) gauge.set(labels, Number(value));
    }
    return this.registry.metrics();
  }
}
