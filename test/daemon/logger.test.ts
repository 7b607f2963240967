import { PassThrough } from 'node:stream';
import { expect } from 'chai';
import { createLogger } from '../../src/daemon/logger.js';

function logged(logFormat, message) {
  const stream = new PassThrough();
  const log = createLogger({ logFormat, logLevel: 'info' }, stream);
  log.debug('hidden');
  log.warn(message);
  return String(stream.read());
}

describe('the logger', () => {
  const message = 'one\ntwo \x1b[2J \x9b %s';

  it('writes one line of text at once, with control characters escaped', () => {
    expect(logged('text', message)).to.match(/^\S+Z WARN {2}one\\ntwo \\u001b\[2J \\u009b %s\n$/);
  });

  it('writes JSON that reads back as the message', () => {
    const line = logged('json', message);
    expect(line.trimEnd()).not.to.match(/\p{Cc}/u);
    expect(JSON.parse(line)).to.include({ level: 'warn', message });
  });
});
