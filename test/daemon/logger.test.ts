import { PassThrough } from 'node:stream';
import { expect } from 'chai';
import { callLine } from '../../src/api/audit.js';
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

  it('keeps the audit trail at any level', () => {
    const stream = new PassThrough();
    const log = createLogger({ logFormat: 'text', logLevel: 'error' }, stream);
    log.warn('hidden');
    log.info(callLine({ role: undefined, name: 'alice', via: '10.0.0.7' }, '/Backups/GetKey', {}));
    expect(String(stream.read())).to.match(/^\S+ INFO {2}audit: "alice" from 10.0.0.7 calls GetKey\n$/);
  });

  it('writes JSON that reads back as the message', () => {
    const line = logged('json', message);
    expect(line.trimEnd()).not.to.match(/\p{Cc}/u);
    expect(JSON.parse(line)).to.include({ level: 'warn', message });
  });
});
