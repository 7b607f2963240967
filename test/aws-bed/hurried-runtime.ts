import { silentLog } from '../../src/runtime/log.js';
import { systemRandom } from '../../src/runtime/random.js';

/** A runtime for one sleeper at a time, whose clock jumps to the end of each sleep. */
export function hurriedRuntime() {
  let nowMs = 0;
  const warned: string[] = [];
  const clock = {
    monotonicMs: () => nowMs,
    wallMs: () => nowMs,
    after(delayMs: number, callback: () => void) {
      const immediate = setImmediate(() => {
        nowMs += delayMs;
        callback();
      });
      return () => clearImmediate(immediate);
    },
  };
  return { clock, random: systemRandom, log: { ...silentLog, warn: (line) => warned.push(line) }, warned };
}
