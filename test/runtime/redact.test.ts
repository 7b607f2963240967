import { PassThrough } from 'node:stream';
import { expect } from 'chai';
import { Source } from '../../src/import/source.js';
import { createLogger } from '../../src/daemon/logger.js';
import { OPTIONS } from '../../src/options/option-table.js';
import { explain, ManagerError } from '../../src/runtime/errors.js';
import { redact } from '../../src/runtime/redact.js';
import { ctl } from '../ctl/run-ctl.js';

const PASSWORDS = ['hunter2', 'hunter2,hunter2', 'hunter2/hunter2', 'hunter2@hunter2', 'hunter2#?:hunter2'];
const TYPED = [...PASSWORDS, 'hunter2 hunter2', 'hunter2'.repeat(30)].flatMap((password) => [
  `https://root:${password}@127.0.0.1:1`,
  `root:${password}@127.0.0.1:1`,
  `https://127.0.0.1:2,https://root:${password}@127.0.0.1:1`,
]);

function refusalOf(work: () => unknown): string {
  try {
    work();
  } catch (error) {
    return explain(error);
  }
  return expect.fail('it was accepted');
}

describe('credentials in a URL', () => {
  it('are refused and not printed by the ctl, whichever option they were given to', async () => {
    for (const url of TYPED) {
      for (const line of [`import start --from "${url}"`, `status --endpoint "${url}"`]) {
        const { exit, stdout, stderr } = await ctl(line);
        expect([exit, stdout], line).to.eql([2, '']);
        expect(stderr, line).to.include('***@127.0.0.1:1').and.not.include('hunter2');
      }
    }
    for (const line of [
      'import start URL',
      'URL',
      'backup list --backup-store=URL',
      'status --backup-store=file://root:hunter2@host/x',
    ])
      expect((await ctl(line.replace('URL', TYPED[0]))).stderr)
        .to.include('error')
        .and.not.include('hunter2');
  });

  it("are refused and not printed by the daemon's options, and by its API", () => {
    for (const url of [...TYPED, 'https://hunter2@127.0.0.1:1', 'https://127.0.0.1:1/?token=hunter2']) {
      for (const name of ['import-from', 'client-urls', 'peers'])
        expect(refusalOf(() => OPTIONS[name].read({ texts: [url], origin: name }))).not.to.include('hunter2');
      expect(refusalOf(() => new Source({ urls: [url] }))).not.to.include('hunter2');
    }
  });

  it("are hidden in any error and log line, a library's too", async () => {
    const stream = new PassThrough();
    const log = createLogger({ logFormat: 'json', logLevel: 'info' }, stream);
    for (const password of PASSWORDS) {
      const text = `cannot reach http://key:${password}@127.0.0.1:9000/x?X-Amz-Signature=hunter2 in time`;
      const hidden = 'cannot reach http://***@127.0.0.1:9000/x?*** in time';
      expect(explain(new Error(text))).to.equal(hidden);
      expect(new ManagerError('failed', text, { hint: text })).to.include({ message: hidden, hint: hidden });
      log.info(text);
      await new Promise(setImmediate);
      expect(JSON.parse(stream.read()).message).to.equal(hidden);
    }
  });

  it('are not seen where there are none', () => {
    const text = 'see file:///run/etcd-manager@main and https://10.0.0.1:2379, as a@b says; is it s3://a/b?';
    expect(redact(text)).to.equal(text);
  });
});
