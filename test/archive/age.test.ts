import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import fc from 'fast-check';
import { decrypt, encrypt } from '../../src/archive/encryption/age.js';
import { newBackupKey, parseKeyFile, parseRecipient } from '../../src/archive/encryption/keys.js';
import { needs, partPath } from '../parts/needs.js';
import { collect, failure, workbench } from './workbench.js';

const CHUNK = 65_536;
const SIZES = [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK, 3 * CHUNK + 17];

const cut = (bytes, size) =>
  Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) => bytes.subarray(n * size, (n + 1) * size));
const joined = async (chunks) => Buffer.concat(await collect(chunks));
const opened = (parts, { identity }) =>
  joined(
    decrypt(parts, {
      identities: [identity],
      damaged: (why) => new Error(`damaged: ${why}`),
      locked: () => new Error('locked'),
    }),
  );

describe('the age format', () => {
  let key, other;
  before(async () => ([key, other] = [await newBackupKey(), await newBackupKey()]));

  describe("beside age's own program", () => {
    needs('age');
    const bench = workbench();
    const age = (input, ...args) => execFileSync(partPath('age', 'age'), args, { input });

    it('is read by it and reads it, at each size around a chunk, with either recipient', async () => {
      execFileSync(partPath('age', 'age-keygen'), ['-o', bench.file('theirs')], { stdio: 'pipe' });
      const [theirs] = await parseKeyFile(readFileSync(bench.file('theirs'), 'utf8'), 'it');
      writeFileSync(bench.file('ours'), key.identity);
      for (const size of SIZES) {
        const plain = randomBytes(size);
        const file = await joined(encrypt(cut(plain, 50_000), [key.recipient, theirs.recipient]));
        for (const name of ['ours', 'theirs'])
          expect(age(file, '-d', '-i', bench.file(name)).equals(plain)).to.be.true;
        expect((await opened([age(plain, '-r', key.recipient)], key)).equals(plain)).to.be.true;
      }
    });
  });

  it('gives the same bytes back, however either stream is cut', async () => {
    const piece = fc.oneof(fc.integer({ min: 50, max: 3 * CHUNK }), fc.constantFrom(CHUNK, CHUNK + 16));
    const property = fc.asyncProperty(fc.constantFrom(...SIZES), piece, piece, async (size, one, two) => {
      const plain = randomBytes(size);
      const file = await joined(encrypt(cut(plain, one), [key.recipient]));
      expect((await opened(cut(file, two), key)).equals(plain)).to.be.true;
    });
    await fc.assert(property, { seed: 16, numRuns: 60 });
  });

  it('refuses a file that is cut at a chunk, reordered, lengthened or for another key', async () => {
    const file = await joined(encrypt([randomBytes(3 * CHUNK)], [key.recipient]));
    const head = file.subarray(0, -3 * (CHUNK + 16));
    const [a, b, c] = cut(file.subarray(head.length), CHUNK + 16);
    const why = (parts, reader = key) =>
      opened(parts, reader).then(
        () => 'accepted',
        ({ message }) => message,
      );
    for (const parts of [
      [],
      [head],
      [head, a, b],
      [head, b, a, c],
      [file, Buffer.from('x')],
      [randomBytes(99_999)],
    ])
      expect(await why(parts)).to.match(/^damaged/);
    expect(await why([file], other)).to.equal('locked');
  });

  it('reads a key as people save and type it, and never shows it in an error', async () => {
    const { identity, recipient, id } = key;
    for (const text of [
      `# created: today\n\n  ${identity}  \n`,
      identity.toLowerCase(),
      `# etcd-manager backup key ${id} # public key: ${recipient} ${identity}`,
      identity.replace(/.{8}/g, '$& '),
    ])
      expect((await parseKeyFile(text, 'it')).map((each) => each.id)).to.deep.equal([id]);
    expect(await parseRecipient(` ${recipient.toUpperCase()} `, 'it')).to.equal(recipient);
    const typo = (text) => text.slice(0, 30) + (text[30].toLowerCase() === 'q' ? 'P' : 'Q') + text.slice(31);
    for (const [work, cause] of [
      [() => parseKeyFile('# nothing\n', 'it'), /holds no key/],
      [() => parseKeyFile(`# retired: ${identity}\n`, 'it'), /holds no key/],
      [() => parseKeyFile(recipient, 'it'), /holds a recipient/],
      [() => parseKeyFile(`\n${typo(identity)}`, 'it'), /line 2 that is mistyped/],
      [() => parseKeyFile(identity.slice(0, -1), 'it'), /cut short/],
      [() => parseKeyFile('age-encryption.org/v1\n', 'it'), /itself encrypted/],
      [() => parseKeyFile('-----BEGIN OPENSSH PRIVATE KEY-----', 'it'), /no key of the form/],
      [() => parseRecipient(identity, 'it'), /is a secret key/],
      [() => parseRecipient(typo(recipient), 'it'), /mistyped/],
      [() => parseRecipient('ssh-ed25519 AAAA', 'it'), /not an X25519 recipient/],
    ]) {
      const error = await failure(work(), 'usage', cause);
      expect(`${error.message} ${error.hint} ${error.cause}`.toUpperCase()).not.to.include(
        identity.slice(35, 60),
      );
    }
  });
});
