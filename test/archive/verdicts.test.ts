import { expect } from 'chai';
import { backupKey } from '../../src/archive/names.js';
import { recordVerdict } from '../../src/archive/verdicts.js';
import { MemoryStore } from '../store/memory-store.js';
import { failure } from './workbench.js';

describe('the mark on a backup', () => {
  const name = '2026-03-01T00:00:00Z-000001';
  const damaged = { passed: false, atMs: 1, error: 'a page is damaged' };
  const passed = { passed: true, atMs: 2, revision: 5n, keyCount: 1 };

  async function after(...verdicts) {
    const store = new MemoryStore();
    let said;
    for (const verdict of verdicts) said = await recordVerdict(store, name, verdict, {});
    return { said, isMarked: Boolean(await store.get(backupKey(name, 'failed'))) };
  }

  it('is cleared by a drill that passes', async () => {
    expect(await after(damaged, passed)).to.eql({ said: undefined, isMarked: false });
  });

  it('stays where its data is wrong, which no drill can see', async () => {
    const wrong = { ...damaged, error: 'its member differed', isWrongData: true };
    const store = new MemoryStore();
    for (const verdict of [wrong, damaged]) await recordVerdict(store, name, verdict, {});
    await failure(recordVerdict(store, name, passed, {}), 'damaged', /holds wrong data: its member differed/);
    expect(await store.get(backupKey(name, 'failed'))).to.not.equal(undefined);
    expect(await store.get(backupKey(name, 'passed'))).to.equal(undefined);
  });
});
