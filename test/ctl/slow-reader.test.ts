import { PassThrough } from 'node:stream';
import { setImmediate as settle } from 'node:timers/promises';
import { expect } from 'chai';
import { askDaemon } from '../../src/ctl/backup-access.js';
import { Output } from '../../src/ctl/output/output.js';

describe('a pager that has stopped reading', () => {
  it('holds back the replies, so that they do not pile up in the ctl', async () => {
    const terminal = { stdout: new PassThrough(), stderr: new PassThrough(), env: {} };
    const output = new Output(terminal as never, 'text');
    let sent = 0;
    async function* stream() {
      while (sent < 50) yield { serial: ++sent };
    }
    const [context, daemon] = [{ terminal, output }, { channel: { stream } }] as never[];
    const printing = (async () => {
      for await (const reply of askDaemon(context, daemon, undefined, {}, new AbortController().signal))
        output.line(JSON.stringify(reply).padEnd(100_000));
    })();
    await settle();
    expect(sent).to.be.below(3);
    terminal.stdout.resume();
    await printing;
    expect(sent).to.equal(50);
  });
});
