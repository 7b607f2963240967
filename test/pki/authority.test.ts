import { generateKeyPairSync } from 'node:crypto';
import { copyFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import { expect } from 'chai';
import { timeOf } from '../../src/cluster/phrases.js';
import { loadAuthority } from '../../src/pki/authority.js';
import { initAuthorities } from '../../src/pki/init.js';
import { selfSign } from '../../src/pki/issue.js';
import { validityOf } from '../../src/pki/validity.js';
import { fails } from '../store/contract.js';
import { DAY_MS, scratchPki } from './scratch-pki.js';

describe('CAs', () => {
  const pki = scratchPki();
  const crt = () => pki.file('etcd-manager-ca.crt');
  const key = () => pki.file('etcd-manager-ca.key');
  const load = (nowMs = Date.now()) => loadAuthority(pki.dir, 'etcd-manager-ca', nowMs);

  it('finds the signer in a bundle, however it was saved', async () => {
    const clean = await load();
    const untidy = (text) => `\ufeffsubject=CN = ca\n\n${text}\nthe end`.replaceAll('\n', ' \r\n  ');
    writeFileSync(crt(), untidy(rootCertificates[0].trim() + clean.bundle));
    writeFileSync(key(), untidy(clean.key.export({ type: 'pkcs8', format: 'pem' })));
    const { signer, certificates, bundle } = await load();
    expect(signer.fingerprint).to.equal(clean.signer.fingerprint);
    expect(certificates).to.have.length(2);
    expect(String(bundle)).to.equal(`${certificates[0]}${clean.bundle}`);
  });

  it('prefers the extended certificate of a key to its expired one', async () => {
    const old = await load();
    const extended = selfSign('etcd-manager-ca', old.key, { nowMs: Date.now(), validityMs: 20_000 * DAY_MS });
    writeFileSync(crt(), `${old.bundle}${extended}`);
    expect((await load(Date.now() + 15_000 * DAY_MS)).signer.fingerprint).to.equal(extended.fingerprint);
  });

  it('refuses one that cannot sign, with the path and the date', async () => {
    const { notBeforeMs, notAfterMs } = validityOf((await load()).signer);
    await fails(load(notAfterMs), 'refused', crt(), `expired on ${timeOf(notAfterMs)}`);
    await fails(load(notBeforeMs - 1), 'refused', crt(), `not valid until ${timeOf(notBeforeMs)}`);
    copyFileSync(pki.file('etcd-peers-ca.key'), key());
    await fails(load(), 'refused', key(), crt(), 'matches no certificate', timeOf(notAfterMs));
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    writeFileSync(
      key(),
      privateKey.export({ type: 'pkcs8', format: 'pem', cipher: 'aes-128-cbc', passphrase: 'x' }),
    );
    await fails(load(), 'refused', key(), 'passphrase');
  });

  it('says what is wrong with a file', async () => {
    const good = readFileSync(crt(), 'utf8');
    for (const [content, fault] of [
      ['', 'no PEM certificate'],
      [good + good.slice(0, 200), 'no END line'],
      [good.replace(/\n.{64}\n/, '\n'), 'damaged'],
      ['x'.repeat(2 ** 21), 'larger than'],
    ]) {
      writeFileSync(crt(), content);
      await fails(load(), 'damaged', crt(), fault);
    }
    rmSync(crt());
    await fails(load(), 'not-found', crt(), 'certs init');
  });

  describe('making them', () => {
    it('adds a missing CA and leaves the others alone', async () => {
      const before = readFileSync(key());
      for (const file of ['etcd-peers-ca.crt', 'etcd-peers-ca.key']) rmSync(pki.file(file));
      expect((await initAuthorities(pki.dir)).created).to.deep.equal([pki.file('etcd-peers-ca.crt')]);
      expect((await initAuthorities(pki.dir)).created).to.deep.equal([]);
      expect(readFileSync(key())).to.deep.equal(before);
      expect(readdirSync(pki.dir)).to.have.length(6);
      expect(statSync(pki.file('etcd-peers-ca.key')).mode & 0o777).to.equal(0o600);
    });

    it('refuses half a pair, and a CA that was in use and is lost', async () => {
      rmSync(key());
      await fails(initAuthorities(pki.dir), 'refused', crt(), 'etcd-manager-ca.key is not');
      rmSync(crt());
      writeFileSync(pki.file('etcd-manager-server-a.crt'), '');
      await fails(initAuthorities(pki.dir), 'refused', 'shows that it had one');
      expect(readdirSync(pki.dir)).to.have.length(5);
    });
  });
});
