import { setFlagsFromString } from 'node:v8';

/**
 * V8 sizes its heap for throughput, which lets an idle daemon's garbage take tens of megabytes.
 * These flags work after start-up, so no launcher, unit or image has to pass them.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--optimize-for-size');
  // So small a young generation is not worth waking threads for.
  setFlagsFromString('--no-parallel-scavenge');
  // Optimising a heartbeat's code costs more time and memory than it saves; busy code still gets there.
  // Later releases of Node have no such flag.
  if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=1000000');
}
