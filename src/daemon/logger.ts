import winston from 'winston';
import type { Log } from '../runtime/log.js';
import { redact } from '../runtime/redact.js';
import type { DaemonOptions } from '../options/load-options.js';
import { printable } from '../options/terminal-text.js';

/** One line for each message, whatever the message holds. No level hides the audit trail. */
export function createLogger(
  { logFormat, logLevel }: Pick<DaemonOptions, 'logFormat' | 'logLevel'>,
  stream: NodeJS.WritableStream,
): Log {
  const { levels } = winston.config.npm;
  const wanted = winston.format((entry) => {
    const isLoudEnough = Number(levels[entry.level]) <= Number(levels[logLevel]);
    return (isLoudEnough || String(entry.message).startsWith('audit: ')) && entry;
  });
  const line = winston.format.printf(({ level, message: given }) => {
    const message = redact(String(given));
    const time = new Date().toISOString();
    return printable(
      logFormat === 'json'
        ? JSON.stringify({ time, level, message })
        : `${time} ${level.toUpperCase().padEnd(5)} ${message}`,
    );
  });
  return winston.createLogger({
    level: 'debug',
    format: winston.format.combine(wanted(), line),
    transports: [new winston.transports.Stream({ stream })],
  });
}
