import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import { ManagerError } from '../../src/runtime/errors.js';
import { deleteCommand, listCommands, queueRestore } from '../../src/store/commands.js';
import * as control from '../../src/store/control-files.js';
import { FileStore } from '../../src/store/file/store.js';
import { fails } from './contract.js';
import { MemoryStore } from './memory-store.js';

describe('control files', () => {
  const kops = new FileStore(fileURLToPath(new URL('../fixtures/kops/store', import.meta.url)));
  const spec = { memberCount: 3, etcdVersion: '3.4.23' };
  const text = async (from, key) => (await from.get(key)).body.toString();
  let store;
  beforeEach(() => (store = new MemoryStore()));

  it("reads kOps' files, and writes the same bytes", async () => {
    expect(await control.readSpec(kops)).to.deep.equal(spec);
    expect(await control.hasCreatedMarker(kops)).to.equal(true);
    const [command] = (await listCommands(kops)).commands;
    const backup = '2026-12-25T11:01:21Z-000002';
    expect(command).to.deep.include({ timestampNs: 1798196500251207910n, backup, spec });

    await control.writeSpec(store, { ...spec, extra: 'Go would refuse this' });
    await control.writeCreatedMarker(store, 1798196445246);
    await queueRestore(store, { backup, spec, wallMs: 1798196500251 });
    for (const key of [control.SPEC_KEY, control.CREATED_MARKER_KEY, command.key]) {
      expect(await text(store, key)).to.equal((await text(kops, key)).replace(/(\d{13})\d{6}/, '$1000000'));
    }
  });

  it('reads a spec as people type it', async () => {
    expect(await control.readSpec(store)).to.equal(undefined);
    for (const typed of [
      '\ufeff{\r\n"memberCount": 3,\r\n"etcdVersion": "3.4.23"\r\n}\r\n\r\n',
      '{"member_count":" 3","etcd_version":"3.4.23 "}',
      '{"MemberCount":3.0,"ETCDVERSION":"3.4.23"}',
    ]) {
      await store.put(control.SPEC_KEY, typed);
      expect(await control.readSpec(store)).to.deep.equal(spec);
    }
  });

  it('names the file, the fault and the fix for an unreadable spec', async () => {
    for (const [typed, fault] of [
      ['', 'not valid JSON'],
      ['[]', 'expected object'],
      ['{"memberCount":"three","etcdVersion":"3.4.23"}', 'memberCount: expected a whole number'],
      ['{"memberCount":2.5,"etcdVersion":"3.4.23"}', 'memberCount'],
      ['{"memberCount":3,"etcdVersion":3.5}', 'in quotes'],
      ['{"memberCount":3,"member_count":5,"etcdVersion":"3.4.23"}', 'given twice'],
      ['['.repeat(100_000), 'the limit is'],
    ]) {
      await store.put(control.SPEC_KEY, typed);
      await fails(control.readSpec(store), 'damaged', control.SPEC_KEY, fault, 'configure-cluster');
    }
  });

  it('counts an empty marker, and never replaces one', async () => {
    expect(await control.hasCreatedMarker(store)).to.equal(false);
    await store.put(control.CREATED_MARKER_KEY, '');
    await control.writeCreatedMarker(store, 1);
    expect(await control.hasCreatedMarker(store)).to.equal(true);
    expect(await text(store, control.CREATED_MARKER_KEY)).to.equal('');
  });

  it('pauses and resumes, and takes an unknown object as a pause', async () => {
    expect(await control.readPause(store)).to.equal(undefined);
    for (const paused of [true, false]) {
      await control.writePause(store, paused);
      expect(await control.readPause(store)).to.equal(paused);
    }
    await store.put(control.PAUSE_KEY, '');
    expect(await control.readPause(store)).to.equal(true);
  });

  it('keeps commands of one second apart, oldest first, beside an unreadable one', async () => {
    const queue = (backup, wallMs) => queueRestore(store, { backup, spec, wallMs });
    const later = await queue('b', 1900);
    const earlier = await queue('a', 1100);
    expect(await queue('a', 1100)).to.deep.equal(earlier);
    await store.put('control/x/_command.json', (await text(store, later.key)).replace('"b"', '"../b"'));
    const { commands, unreadable } = await listCommands(store);
    expect(commands).to.deep.equal([earlier, later]);
    expect(unreadable.map(({ key }) => key)).to.deep.equal(['control/x/_command.json']);
    await deleteCommand(store, earlier.key);
    expect((await listCommands(store)).commands).to.deep.equal([later]);
    await fails(queue('../x', 1), 'usage');
    await fails(deleteCommand(store, control.CREATED_MARKER_KEY), 'usage');
  });

  it('gives no answer while the store is down', async () => {
    store.failure = new ManagerError('unavailable', 'down');
    for (const read of [control.readSpec, control.hasCreatedMarker, control.readPause, listCommands]) {
      await fails(read(store), 'unavailable');
    }
  });
});
