import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { KOPS_FIXTURES, KOPS_NAMES } from '../archive/workbench.js';
import { ctl, scratchDir } from './run-ctl.js';

describe('the ctl with a backup key', () => {
  const scratch = scratchDir();
  const keygen = async (name) =>
    JSON.parse((await ctl(`backup keygen ${scratch.path(name)} -o json`)).stdout);
  const refusalOf = async (line) => {
    const { exit, stderr } = await ctl(line);
    expect(exit, line).not.to.equal(0);
    return stderr.replace(/\s+/g, ' ');
  };

  it('never replaces a key, and names what is wrong with one that it is given', async () => {
    const { file, recipient } = await keygen('key');
    const text = readFileSync(file, 'utf8');
    expect(await refusalOf(`backup keygen ${file}`)).to.include('exists already');
    expect(readFileSync(file, 'utf8')).to.equal(text);
    expect(await refusalOf(`backup keygen ${scratch.path('no/key')}`)).to.include('cannot write');
    const list = `backup list --backup-store ${scratch.dir}`;
    writeFileSync(scratch.path('public'), recipient);
    expect(await refusalOf(`${list} --backup-key ${scratch.path('public')}`)).to.include('holds a recipient');
    expect(await refusalOf(`${list} --backup-key ${scratch.path('none')}`)).to.include('does not exist');
    expect(await refusalOf(`${list} --backup-recipient ${recipient}`)).to.include('needs --backup-key');
    expect(await refusalOf(`restore latest --backup-key ${file}`)).to.include('does not take --backup-key');
  });

  it('encrypts an upload for each reader, and then uploads nothing plain', async () => {
    const [key, offline] = [await keygen('key'), await keygen('offline')];
    cpSync(path.join(KOPS_FIXTURES, 'store'), scratch.path('store'), { recursive: true });
    const store = `--backup-store ${scratch.path('store')}`;
    await ctl(`backup download ${KOPS_NAMES[0]} ${scratch.path('in.db')} ${store}`);
    const upload = `backup upload ${scratch.path('in.db')} ${store} -o json`;
    const { stdout } = await ctl(
      `${upload} --backup-key ${key.file} --backup-recipient ${offline.recipient}`,
    );
    const { name, keyId } = JSON.parse(stdout);
    expect(keyId).to.equal(key.id);
    expect(await refusalOf(upload)).to.include('nothing was written');
    const sealed = scratch.path(`store/${name}/etcd.backup.gz.age`);
    expect(await refusalOf(`backup upload ${sealed} ${store} --backup-key ${key.file}`)).to.include(
      'is encrypted',
    );
    const gone = `backup list --backup-store ${scratch.path('gone')} --mirror-store ${scratch.path('store')}`;
    expect(await refusalOf(gone)).to.include('To read the mirror alone');
    const download = `backup download ${name} ${scratch.path('out.db')} ${store}`;
    expect(await refusalOf(download)).to.include(`encrypted with backup key ${key.id}`);
    await ctl(`${download} --backup-key ${offline.file}`);
    expect(readFileSync(scratch.path('out.db')).equals(readFileSync(scratch.path('in.db')))).to.equal(true);
  });
});
