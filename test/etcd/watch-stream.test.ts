import { once } from 'node:events';
import { createServer } from 'node:http2';
import { expect } from 'chai';
import fc from 'fast-check';
import { watchChanges } from '../../src/journal/watch.js';
import { EtcdClient } from '../../src/etcd/client.js';
import { ResponseParts } from '../../src/etcd/watch-stream.js';
import { WatchRequest, WatchResponse } from '../../src/generated/etcd/watch.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { collect, failure } from '../archive/workbench.js';

const SEED = Number(process.env.SEED ?? 1);

function framed(response) {
  const message = WatchResponse.encode(WatchResponse.fromPartial(response)).finish();
  const head = Buffer.alloc(5);
  head.writeUInt32BE(message.length, 1);
  return Buffer.concat([head, message]);
}

const put = (revision, valueBytes = 1) => ({
  kv: { key: Buffer.from('k'), modRevision: BigInt(revision), value: Buffer.alloc(valueBytes, revision) },
});

describe('a watch response, read as it arrives', () => {
  it(`gives every event and every end once, however the bytes are cut (SEED=${SEED})`, () => {
    const sizes = fc.array(fc.oneof(fc.nat(200), fc.nat(700_000)), { maxLength: 6 });
    const responses = fc.array(fc.record({ sizes, fragment: fc.boolean() }), { maxLength: 4 });
    const cuts = fc.array(fc.integer({ min: 1, max: 9 }), { maxLength: 9 });
    const check = (sent, small, large) => {
      let revision = 0;
      const whole = sent.map(({ sizes, fragment }) => ({
        fragment,
        events: sizes.map((size) => put(++revision, size)),
      }));
      const told = (all) =>
        all.flatMap(({ events, fragment }) => [
          ...events.map(({ kv }) => `${kv.value.length} bytes ending in ${kv.value.at(-1)}`),
          ...(fragment ? [] : ['end']),
        ]);
      const bytes = Buffer.concat(whole.map(framed));
      const [reader, parts, steps] = [new ResponseParts(), [], [...small, large]];
      for (let at = 0, turn = 0; at < bytes.length;)
        parts.push(...reader.completedBy(bytes.subarray(at, (at += steps[turn++ % steps.length]))));
      expect(told(parts)).to.deep.equal(told(whole));
    };
    fc.assert(fc.property(responses, cuts, fc.integer({ min: 5000, max: 400_000 }), check), { seed: SEED });
  });

  it('is handed on long before its end', () => {
    const bytes = framed({ events: Array.from({ length: 1000 }, (_, n) => put(n, 10_000)) });
    const parts = new ResponseParts().completedBy(bytes.subarray(0, 1_000_000));
    expect(parts.flatMap(({ events }) => events)).to.have.length(99);
  });
});

describe('a watch', () => {
  let server, client, requests;

  async function watch(answer) {
    requests = [];
    server = createServer().on('stream', async (stream) => {
      const [bytes] = await once(
        stream.on('error', () => {}),
        'data',
      );
      const { startRevision, fragment } = WatchRequest.decode(bytes.subarray(5)).createRequest;
      requests.push([startRevision, fragment]);
      answer(stream);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    client = new EtcdClient({ url: `http://127.0.0.1:${server.address().port}` });
    return collect(watchChanges(client, { after: 1n, clock, signal: new AbortController().signal }));
  }
  const refuse = (stream, code, message) =>
    stream.respond({ 'grpc-status': code, 'grpc-message': encodeURIComponent(message) }, { endStream: true });

  afterEach(() => {
    client.close();
    server.close();
  });

  it('asks for fragments only for a response that is too large for etcd to send', async () => {
    const watching = watch((stream) => {
      if (requests.length === 1)
        refuse(stream, 8, 'trying to send message larger than max (2200000000 vs. 2147483647)');
      if (requests.length === 2)
        stream.write(framed({ events: Array.from({ length: 1000 }, (_, n) => put(n + 2)) }));
      if (requests.length === 3) refuse(stream, 14, 'etcdserver: no leader');
    });
    await failure(watching, 'unavailable', /etcdserver: no leader$/);
    expect(requests).to.deep.equal([
      [1n, false],
      [1n, true],
      [1001n, false],
    ]);
  });

  it('fails when it is cut off in the middle of a response', async () => {
    const bytes = framed({ events: [put(2, 300_000), put(2, 300_000)] });
    await failure(
      watch((stream) => stream.end(bytes.subarray(0, -1))),
      'unavailable',
      /closed the watch/,
    );
  });
});
