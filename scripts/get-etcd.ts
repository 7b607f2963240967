import { ETCD_BIN_DIR } from '../test/parts/programs.js';
import { script } from './command.js';
import { ensureEtcd } from './parts/etcd.js';

await script(async () => {
  await ensureEtcd();
  console.log(ETCD_BIN_DIR);
});
