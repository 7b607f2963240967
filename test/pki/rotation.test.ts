import { X509Certificate } from 'node:crypto';
import { cpSync, existsSync, mkdtempSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { CLIENTS_CA, loadAuthority } from '../../src/pki/authority.js';
import { issueClientCertificate } from '../../src/pki/client-certificate.js';
import { AuthorityRotation } from '../../src/pki/rotation.js';
import { readSuccessor, successorFile } from '../../src/pki/successor.js';
import { DAY_MS, scratchPki } from './scratch-pki.js';

describe("a CA's files through a rotation", function () {
  this.timeout(60_000);
  const pki = scratchPki();
  const filesIn = (dir: string) => new AuthorityRotation(dir, CLIENTS_CA, Date.now());
  const unasked = () => Promise.reject(new Error('it has the successor itself'));

  async function made(): Promise<string> {
    await filesIn(pki.dir).make('r-1', { validityMs: 500 * DAY_MS });
    return (await readSuccessor(pki.dir, CLIENTS_CA)).certificate.fingerprint256;
  }

  async function stateOf(dir: string) {
    const { certificates, signer } = await loadAuthority(dir, CLIENTS_CA, Date.now());
    return { trusted: certificates.map((entry) => entry.fingerprint256), signer: signer.fingerprint256 };
  }

  function otherHost(): string {
    const dir = mkdtempSync(path.join(path.dirname(pki.dir), 'other-'));
    cpSync(pki.dir, dir, { recursive: true });
    return dir;
  }

  it('come to the same however often a step is repeated, and let a late host catch up in one', async () => {
    const { signer: old } = await stateOf(pki.dir);
    const late = otherHost();
    const fresh = await made();
    expect(await made()).to.equal(fresh);
    expect(statSync(successorFile(pki.dir, CLIENTS_CA)).mode & 0o777).to.equal(0o600);
    for (const [step, state] of [
      ['trust', { trusted: [old, fresh], signer: old }],
      ['reissue', { trusted: [old, fresh], signer: fresh }],
      ['drop', { trusted: [fresh], signer: fresh }],
    ] as const) {
      for (const round of [1, 2]) {
        await filesIn(pki.dir).advance(step, fresh, unasked);
        expect(await stateOf(pki.dir), `${step} ${round}`).to.deep.equal(state);
      }
    }
    await filesIn(late).advance('drop', fresh, () => filesIn(pki.dir).export(fresh));
    expect(await stateOf(late)).to.deep.equal(await stateOf(pki.dir));
  });

  it("take no CA but the rotation's", async () => {
    const other = otherHost();
    const before = await stateOf(other);
    const fresh = await made();
    const error = await filesIn(other)
      .advance('trust', fresh, () => filesIn(pki.dir).export(before.signer))
      .catch((e) => e);
    expect(error.message).to.include("not the rotation's");
    expect(await stateOf(other)).to.deep.equal(before);
  });

  it('sign clients with the successor only while it is trusted, and are as before once it is abandoned', async () => {
    const original = readFileSync(pki.file(`${CLIENTS_CA}.crt`), 'utf8');
    const issuer = async () => {
      const request = {
        pkiDir: pki.dir,
        role: 'etcd-client',
        commonName: 'app',
        validityMs: DAY_MS,
      } as const;
      return new X509Certificate((await issueClientCertificate(request)).cert).issuer;
    };
    const fresh = await made();
    expect(await issuer()).to.equal('CN=etcd-clients-ca');
    await filesIn(pki.dir).advance('trust', fresh, unasked);
    expect(await issuer()).to.equal('CN=etcd-clients-ca r-1');
    await filesIn(pki.dir).abandon();
    expect(readFileSync(pki.file(`${CLIENTS_CA}.crt`), 'utf8')).to.equal(original);
    expect(existsSync(successorFile(pki.dir, CLIENTS_CA))).to.equal(false);
  });
});
