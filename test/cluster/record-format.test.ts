import { expect } from 'chai';
import { nextRecord } from '../../src/cluster/next-record.js';
import { roundIn } from '../../src/cluster/operations/defrag/state.js';
import { exclusiveIn } from '../../src/cluster/operations/entry.js';
import { importIn } from '../../src/cluster/operations/import/state.js';
import { encodeRecord, parseRecord } from '../../src/cluster/record-format.js';
import type { ClusterRecord } from '../../src/cluster/record.js';
import { PROTOCOL_LEVEL } from '../../src/cluster/releases.js';
import { asJson } from '../../src/runtime/json.js';
import { urlsOf } from './story-reports.js';
import { threeVoters } from './story.js';

const STAMP = { leader: 'etcd-a', term: 2, nonce: 'next', signingKey: 'key', reason: 'a step' };
const common = { id: 'id', startedMs: 1 };

/** As the first release wrote it. */
const FORMAT_1 = {
  format: 1,
  clusterUid: 'uid',
  epoch: 1,
  term: 1,
  serial: 7,
  nonce: 'nonce',
  leader: 'etcd-a',
  clusterName: 'etcd',
  token: 'token',
  retiredTokens: [],
  voters: [{ name: 'etcd-a', diskId: 'disk' }],
  spec: { memberCount: 1, etcdVersion: '3.5.16' },
  highestRevision: '9007199254740993',
  paused: false,
  failedJoins: [],
  history: [{ atMs: 1, leader: 'etcd-a', text: 'the cluster is formed', attempts: 1 }],
  operation: {
    ...common,
    kind: 'join',
    etcdVersion: '3.5.16',
    joiner: { name: 'etcd-b', diskId: 'b', urls: urlsOf('etcd-b') },
  },
  import: {
    ...common,
    legacy: { urls: ['https://old:2379'], clusterId: '5', version: '3.4.23' },
    unattended: false,
    prefix: '',
    etcdVersion: '3.5.16',
    phase: 'loading',
    raise: false,
    setback: { reason: 'disk full', atMs: 2 },
  },
  replacement: {
    ...common,
    kind: 'replace',
    token: 'token',
    name: 'etcd-c',
    memberId: '3',
    reason: '',
    suspect: false,
  },
  resize: { ...common, kind: 'resize', from: 1, to: 3 },
  upgrade: { ...common, kind: 'upgrade', from: '3.5.16', to: '3.6.14', checked: [], moves: [] },
  rotation: {
    ...common,
    rotationId: 'id',
    stage: 'hold',
    names: [],
    validityMs: 1,
    maker: 'etcd-a',
    successors: [],
  },
  space: { epoch: 1, round: { ...common, cause: 'operator', compactTo: '5', due: ['etcd-a'], wonBytes: 0 } },
  hashes: {
    epoch: 1,
    running: { ...common, revision: '5' },
    last: { atMs: 1, revision: '4', result: 'agree', members: [], times: 1 },
  },
  lastOutcome: { id: 'earlier', kind: 'resize', result: 'done', message: 'done', advice: [], finishedMs: 1 },
};

const rewritten = (record: ClusterRecord) =>
  JSON.parse(encodeRecord(nextRecord({ ...threeVoters(), record }, {}, STAMP)));

describe("the record's format", () => {
  it('opens format 1 with all its work in progress, and writes format 2', () => {
    const record = parseRecord(JSON.stringify(FORMAT_1), 'it');
    expect(record.operations.map(({ kind }) => kind)).to.eql([
      'join',
      'import',
      'replace',
      'resize',
      'upgrade',
      'rotate-ca',
      'defrag',
    ]);
    expect(exclusiveIn(record).kind).to.equal('join');
    expect(importIn(record).lastFailure.reason).to.equal('disk full');
    expect(roundIn(record)).to.include({ token: 'token', compactTo: 5n });
    expect(record).to.deep.include({
      writerLevel: 1,
      highestRevision: 9007199254740993n,
      outcomes: [FORMAT_1.lastOutcome],
    });
    const next = rewritten(record);
    expect(next).to.include({ format: 2, writerLevel: PROTOCOL_LEVEL, serial: 8 });
    expect(next).not.to.have.any.keys(
      'operation',
      'import',
      'replacement',
      'resize',
      'upgrade',
      'rotation',
      'lastOutcome',
    );
    expect([next.space, next.hashes]).to.eql([{ epoch: 1 }, { epoch: 1, last: FORMAT_1.hashes.last }]);
    expect(asJson(parseRecord(JSON.stringify(next), 'it').operations)).to.eql(asJson(record.operations));
  });

  it('leaves out a round of defragmentation that a restore had ended', () => {
    expect(roundIn(parseRecord(JSON.stringify({ ...FORMAT_1, epoch: 2 }), 'it'))).to.equal(undefined);
  });

  it("passes another daemon's version on byte for byte, so that the first release can still read its own", () => {
    const text = JSON.stringify(FORMAT_1, null, 1);
    const record = parseRecord(text, 'it');
    expect(encodeRecord({ ...record, signingKey: undefined })).to.equal(text);
    expect(JSON.parse(encodeRecord({ ...record, overtakenBy: 3 }))).to.eql({ ...FORMAT_1, overtakenBy: 3 });
  });

  it('keeps fields and operations that it does not know, at any depth', () => {
    const current = rewritten(parseRecord(JSON.stringify(FORMAT_1), 'it'));
    current.novel = { a: [1] };
    current.voters[0].novel = 'b';
    current.operations[0].joiner.novel = 'c';
    current.operations.push({ ...common, kind: 'novel', step: 4 });
    const next = rewritten(parseRecord(JSON.stringify(current), 'it'));
    expect(next).to.deep.include({
      novel: current.novel,
      voters: current.voters,
      operations: current.operations,
    });
  });

  it('refuses a later format, and a known kind in a state that it cannot have', () => {
    expect(() => parseRecord('{"format":3}', 'it')).to.throw('has format 3');
    const broken = { ...FORMAT_1, resize: { ...FORMAT_1.resize, to: 'many' } };
    expect(() => parseRecord(JSON.stringify(broken), 'it')).to.throw('the resize in it is not valid: to:');
  });
});
