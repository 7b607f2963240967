// A writer in a process of its own, for the file store's tests. It adds one to a counter, as often as it is told.
import { FileStore } from '../../src/store/file/store.js';
import { StagedFile } from '../../src/store/file/staged-file.js';

const [root, mode] = process.argv.slice(2);
const store = new FileStore(root);

if (mode === 'stall') {
  // Stops at the worst moment: with the lock held and the condition checked.
  const { commit } = StagedFile.prototype;
  StagedFile.prototype.commit = async function () {
    StagedFile.prototype.commit = commit;
    await new Promise((resolve) => process.once('message', resolve).send('locked'));
    return commit.call(this);
  };
}

process.once('message', async (times: number) => {
  let conflicts = 0;
  for (let done = 0; done < times;) {
    const { body, version } = await store.get('control/counter');
    try {
      await store.put('control/counter', String(Number(body) + 1), { condition: { ifVersion: version } });
      done += 1;
    } catch (error) {
      if (error.code !== 'conflict') throw error;
      conflicts += 1;
    }
  }
  process.send({ conflicts });
});
process.send('ready');
