import { setFlagsFromString } from 'node:v8';

/**
 * V8 sizes its heap for throughput, which lets an idle daemon's garbage take tens of megabytes.
 * These flags work after start-up, so no launcher, unit or image has to pass them.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--optimize-for-size');
}
