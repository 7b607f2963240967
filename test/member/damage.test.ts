import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { DamageCheck } from '../../src/member/damage.js';
import { useDisks, writeMemberFiles } from './scratch-volume.js';

describe("the proof that a member's files are damaged", () => {
  const newDisk = useDisks();

  /** What is found in files that are neither a log nor a database, after each of these ends of etcd. */
  async function foundAfter(...errors: string[]) {
    const [check, dataDir] = [new DamageCheck(), newDisk()];
    writeMemberFiles(dataDir, 'noise');
    const found = [];
    for (const error of errors)
      found.push((await check.examine(dataDir, '3.5.16', { error, signal: undefined }))?.damage);
    return { found, check, dataDir };
  }

  it('comes from reading them once etcd has twice failed alike', async () => {
    const { found } = await foundAfter('panic: at 0xc0001', 'panic: at 0xc0ff2');
    expect(found[0]).to.equal(undefined);
    expect(found[1]).to.match(/its database .* is unreadable: it is cut short/);
  });

  it("comes at once from etcd's own words, and lapses when the files are put back", async () => {
    const error = "failed to find database snapshot file (snap: snapshot file doesn't exist)";
    const { found, check, dataDir } = await foundAfter(error);
    expect(found[0]).to.include(error);
    expect(await check.known(dataDir)).to.be.ok;
    writeMemberFiles(dataDir, `${readFileSync(path.join(dataDir, 'member/snap/db'))} and more`);
    expect(await check.known(dataDir)).to.equal(undefined);
  });

  for (const error of ['killed by SIGKILL', 'bind: address already in use', 'write: no space left on device'])
    it(`is not looked for after "${error}"`, async () => {
      expect((await foundAfter(error, error, error)).found).to.eql([undefined, undefined, undefined]);
    });
});
