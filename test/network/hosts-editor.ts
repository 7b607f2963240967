// A daemon's share of the hosts file test: edits one block again and again, and reports each edit.
import { writeHostsBlock } from '../../src/network/hosts-file.js';

const [file, clusterName] = process.argv.slice(2);
for (let round = 0; ; round++) {
  const entries = Array.from({ length: 1 + (round % 5) }, (_, index) => ({
    host: `${clusterName}-${index}`,
    address: `10.0.${round % 200}.${index}`,
  }));
  await writeHostsBlock({ file, clusterName, entries });
  process.stdout.write('.');
}
