import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { decodeState, encodeState } from '../../src/member/state-file.js';
import { parseStrictly, readState, readStore, SHAPES } from './double/strict.js';
import { STATE } from './double/wire.js';

const FIXTURES = 'test/fixtures/kops';

describe("the state file that kOps' daemon wrote", () => {
  const bytes = readFileSync(path.join(FIXTURES, 'datadir/state'));
  const environment = readFileSync(path.join(FIXTURES, 'etcd-env.txt'), 'utf8');

  it('gives the token and the members that it started etcd with', () => {
    const { token, nodes, ...rest } = decodeState(bytes, 'state');
    expect(rest).to.eql({ etcdVersion: '3.4.23', founding: false, quarantined: false });
    expect(environment)
      .to.contain(`ETCD_INITIAL_CLUSTER_TOKEN=${token}\n`)
      .and.contain(`ETCD_INITIAL_CLUSTER=${nodes.map(({ name, urls }) => `${name}=${urls.peer}`)}\n`);
  });

  it('is written back byte for byte', () => {
    expect(encodeState(decodeState(bytes, 'state'))).to.eql(bytes);
  });

  it('means no member when it is empty, to both kinds of daemon', () => {
    expect(decodeState(Buffer.alloc(0), 'state')).to.equal(undefined);
    expect(STATE.deserialize(encodeState(undefined)).cluster).to.equal(null);
  });
});

// The stories put every store and volume of ours through this parser.
describe('the strict parser', () => {
  it("reads what kOps' daemon wrote", () => {
    const { spec, created, commands, backups } = readStore(path.join(FIXTURES, 'store'));
    expect([spec, created]).to.eql([{ memberCount: 3, etcdVersion: '3.4.23' }, true]);
    expect(backups).to.have.length(2);
    expect(commands.map(({ restoreBackup }) => restoreBackup.backup)).to.eql([backups[0].name]);
    expect(readState(path.join(FIXTURES, 'datadir')).cluster.nodes).to.have.length(3);
  });

  for (const [fault, text, message] of [
    ['an unknown field', '{"memberCount":3,"format":1}', 'unknown'],
    ['a repeated field', '{"memberCount":3,"memberCount":3}', 'unique'],
    ['a field in both spellings', '{"memberCount":3,"member_count":3}', 'duplicate'],
    ['a fraction', '{"memberCount":3.5}', 'to match'],
    ['a number for a string', '{"etcdVersion":3}', 'a string'],
  ]) {
    it(`rejects ${fault}`, () => expect(() => parseStrictly(text, SHAPES.spec)).to.throw(message));
  }
});
