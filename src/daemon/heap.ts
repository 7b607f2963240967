import {
  constants,
  PerformanceObserver,
  type NodeGCPerformanceDetail,
  type PerformanceEntry,
} from 'node:perf_hooks';
import { setFlagsFromString } from 'node:v8';

type Collection = PerformanceEntry & { detail: NodeGCPerformanceDetail };

/** Full collections that come this close together mean that data is streaming through. */
const BUSY_GAP_MS = 1000;
const CALM_AFTER_MS = 10_000;

/**
 * V8 sizes its heap for throughput, which lets an idle daemon's garbage take tens of megabytes.
 * These flags work after start-up, so no launcher, unit or image has to pass them.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--optimize-for-size');
  // So small a young generation is not worth waking threads for.
  setFlagsFromString('--no-parallel-scavenge');
  // Buffers that another thread frees count until the next collection, and so bring on full ones while data streams.
  setFlagsFromString('--no-concurrent-array-buffer-sweeping');
  // Compiling a heartbeat's code costs more time and memory than it saves. Busy code still reaches the best compiler.
  setFlagsFromString('--no-sparkplug');
  setFlagsFromString('--no-maglev');
  const isNode20 = process.versions.node.startsWith('20.');
  setFlagsFromString(isNode20 ? '--interrupt-budget=1000000' : '--invocation-count-for-turbofan=20000');
  loosenWhileBusy();
}

/** Buffers count towards the heap's limit, so under a tight one a backup spends a third of its time collecting. */
function loosenWhileBusy(): void {
  const calm = setTimeout(() => setFlagsFromString('--heap-growing-percent=0'), CALM_AFTER_MS).unref();
  let lastMs = -Infinity;
  new PerformanceObserver((entries) => {
    for (const { detail, startTime } of entries.getEntries() as Collection[]) {
      if (detail.kind !== constants.NODE_PERFORMANCE_GC_MAJOR) continue;
      if (startTime - lastMs < BUSY_GAP_MS) {
        setFlagsFromString('--heap-growing-percent=60');
        calm.refresh();
      }
      lastMs = startTime;
    }
  }).observe({ type: 'gc' });
}
