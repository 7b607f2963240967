import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Clock } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { ChangeLog, type Log } from '../runtime/log.js';

/** What the daemon tells systemd. Outside a `Type=notify` unit every call does nothing. */
export interface SystemdNotifier {
  /** The daemon is listening. It must not wait for quorum, or an outage becomes a restart loop. */
  ready(): void;
  /** The line that `systemctl status` shows. */
  status(text: string): void;
  stopping(): void;
  close(): void;
}

export interface SystemdOptions {
  env: NodeJS.ProcessEnv;
  clock: Clock;
  log: Log;
}

const NOTIFY_TIMEOUT_MS = 5000;
/** Each message costs a process, so a status that keeps changing is sent this often at most. */
const STATUS_INTERVAL_MS = 1000;
/** systemd drops a message of more than 4096 bytes. */
const LONGEST_STATUS = 900;
/** One ping may be lost without a restart. */
const PINGS_PER_PERIOD = 3;

/**
 * Pings come from a timer on the daemon's own event loop, so they stop exactly when it hangs.
 * Node cannot write to a Unix datagram socket; `systemd-notify` carries the messages.
 */
export function notifySystemd({ env, clock, log }: SystemdOptions): SystemdNotifier {
  if (!env.NOTIFY_SOCKET) return { ready() {}, status() {}, stopping() {}, close() {} };
  const changes = new ChangeLog(log, clock);
  const pingMs = Number(env.WATCHDOG_USEC) / 1000 / PINGS_PER_PERIOD;
  let cancelPing: (() => void) | undefined;
  let cancelStatusPause: (() => void) | undefined;
  let wantedStatus = '';
  let sentStatus = '';
  let closed = false;

  async function send(assignment: string): Promise<void> {
    if (closed) return;
    const options = { env: { PATH: env.PATH, NOTIFY_SOCKET: env.NOTIFY_SOCKET }, timeout: NOTIFY_TIMEOUT_MS };
    try {
      await promisify(execFile)('systemd-notify', [assignment], options);
      changes.clear('systemd');
    } catch (error) {
      changes.note(
        'systemd',
        'warn',
        `cannot notify systemd, which may restart the daemon: ${messageOf(error)}`,
      );
    }
  }

  function ping(intervalMs: number): void {
    cancelPing = clock.after(intervalMs, () => {
      void send('WATCHDOG=1');
      ping(intervalMs);
    });
  }

  function sendStatus(): void {
    if (closed || cancelStatusPause || wantedStatus === sentStatus) return;
    sentStatus = wantedStatus;
    void send(`STATUS=${sentStatus}`);
    cancelStatusPause = clock.after(STATUS_INTERVAL_MS, () => {
      cancelStatusPause = undefined;
      sendStatus();
    });
  }

  return {
    ready() {
      void send('READY=1');
      if (pingMs > 0 && !cancelPing && !closed) ping(pingMs);
    },
    status(text) {
      // A line break would start another assignment.
      wantedStatus = text.replace(/\p{Cc}+/gu, ' ').slice(0, LONGEST_STATUS);
      sendStatus();
    },
    stopping: () => void send('STOPPING=1'),
    close() {
      closed = true;
      cancelPing?.();
      cancelStatusPause?.();
    },
  };
}
