import winston from 'winston';
import type { Log } from '../runtime/log.js';
import { redact } from '../runtime/redact.js';
import type { DaemonOptions } from '../options/daemon-options.js';
import { printable } from '../options/terminal-text.js';

/** One line for each message, whatever the message holds. */
export function createLogger(
  { logFormat, logLevel }: Pick<DaemonOptions, 'logFormat' | 'logLevel'>,
  stream: NodeJS.WritableStream,
): Log {
  return winston.createLogger({
    level: logLevel,
    format: winston.format.printf(({ level, message: given }) => {
      const message = redact(String(given));
      const time = new Date().toISOString();
      return printable(
        logFormat === 'json'
          ? JSON.stringify({ time, level, message })
          : `${time} ${level.toUpperCase().padEnd(5)} ${message}`,
      );
    }),
    transports: [new winston.transports.Stream({ stream })],
  });
}
