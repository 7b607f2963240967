import type { Log, LogLevel } from '../runtime/log.js';
import { redact } from '../runtime/redact.js';
import type { DaemonOptions } from '../options/load-options.js';
import { printable } from '../options/terminal-text.js';

const LOUDNESS: Record<LogLevel, number> = { debug: 0, info: 1, warn: 2, error: 3 };

/** One line for each message, whatever the message holds. No level hides the audit trail. */
export function createLogger(
  { logFormat, logLevel }: Pick<DaemonOptions, 'logFormat' | 'logLevel'>,
  stream: NodeJS.WritableStream,
): Log {
  const at = (level: LogLevel) => (given: string) => {
    if (LOUDNESS[level] < LOUDNESS[logLevel] && !given.startsWith('audit: ')) return;
    const message = redact(given);
    const time = new Date().toISOString();
    const line =
      logFormat === 'json'
        ? JSON.stringify({ time, level, message })
        : `${time} ${level.toUpperCase().padEnd(5)} ${message}`;
    stream.write(`${printable(line)}\n`);
  };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
