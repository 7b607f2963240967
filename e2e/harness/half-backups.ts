// Begins backups of a snapshot file, says when each is midway, and waits to be killed. Arguments: STORE FILE COUNT.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { storeBackup } from '../../src/archive/store-backup.js';
import { openStore } from '../../src/store/open.js';
import { claiming } from '../../test/archive/workbench.js';

const [url, file, count] = process.argv.slice(2);
const store = await openStore(url, { env: process.env });
const head = claiming(readFileSync(file), 2 ** 30);

/** Resolves once the backup has taken this much and asks for more. */
function begin(sizeBytes: number): Promise<void> {
  return new Promise((resolve, reject) => {
    async function* body() {
      yield head;
      for (let sent = 0; sent < sizeBytes; sent += 1 << 16) yield randomBytes(1 << 16);
      await new Promise(() => resolve());
    }
    const known = { reason: { kind: 'periodic' }, etcdVersion: '3.5.16', revision: 1n } as const;
    storeBackup({ what: file, body: body() }, known, { store, spec: undefined }).catch(reject);
  });
}

// The first is long enough for S3 to have a part of it.
for (let at = 0; at < Number(count); at++) await begin(at === 0 ? 16 << 20 : 1 << 16);
process.on('disconnect', () => process.exit(1)).send('midway');
