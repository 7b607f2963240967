import { crc32 } from 'node:zlib';
import { openPromise, type Entry, type ZipFile } from 'yauzl';
import { invalid, ManagerError, messageOf } from '../runtime/errors.js';
import { BOLT_HEADER_BYTES, parseBoltHeader } from './bolt-file.js';

const MOST_ENTRIES = 100;

/** The content of the one database in a zip file, as k3s and RKE write their snapshots. Other files may be beside it. */
export async function* databaseInZip(file: string, what: string): AsyncGenerator<Buffer> {
  let zip: ZipFile | undefined;
  try {
    // No name is ever used as a path, and RKE's begin with a slash.
    zip = await openPromise(file, { autoClose: false, decodeStrings: false });
    if (zip.entryCount > MOST_ENTRIES)
      throw new ManagerError(
        'damaged',
        `${what} holds ${zip.entryCount} files, and is no snapshot's zip file`,
      );
    const found: Entry[] = [];
    for await (const entry of zip.eachEntry()) if (await isDatabase(zip, entry)) found.push(entry);
    const [entry, other] = found;
    if (!entry) throw new ManagerError('damaged', `${what} is a zip file with no etcd snapshot in it`);
    if (other) {
      throw invalid(`${what} holds ${found.length} snapshots`, 'unzip it, and upload the one that you mean');
    }
    let sum = 0;
    for await (const chunk of (await zip.openReadStreamPromise(entry)) as AsyncIterable<Buffer>) {
      sum = crc32(chunk, sum);
      yield chunk;
    }
    if (sum !== entry.crc32) throw new Error('its checksum does not match');
  } catch (cause) {
    if (cause instanceof ManagerError) throw cause;
    throw new ManagerError('damaged', `${what} is damaged: it does not unzip (${messageOf(cause)})`, {
      cause,
    });
  } finally {
    zip?.close();
  }
}

async function isDatabase(zip: ZipFile, entry: Entry): Promise<boolean> {
  if (entry.isEncrypted()) throw invalid('the zip file has a password', 'unzip it first');
  let head = Buffer.alloc(0);
  for await (const chunk of (await zip.openReadStreamPromise(entry)) as AsyncIterable<Buffer>) {
    head = Buffer.concat([head, chunk]);
    if (head.length >= BOLT_HEADER_BYTES) break;
  }
  return parseBoltHeader(head) !== undefined;
}
