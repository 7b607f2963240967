// Runs the benchmarks one after another, so that none disturbs the next. Usage: npm run bench -- [NAME]...
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import path from 'node:path';
import { CHECKOUT, script } from './command.js';

const FOLDER = path.join(CHECKOUT, 'e2e/bench');

await script(async () => {
  const known = readdirSync(FOLDER).flatMap((file) =>
    file.endsWith('.ts') ? [path.basename(file, '.ts')] : [],
  );
  const asked = process.argv.slice(2).map((name) => path.basename(name, '.ts'));
  const unknown = asked.find((name) => !known.includes(name));
  if (unknown) throw new Error(`there is no benchmark "${unknown}"; choose from ${known.join(', ')}`);

  const failed = (asked.length > 0 ? asked : known).filter((name) => {
    console.log(`\n## ${name}\n`);
    const file = path.join(FOLDER, `${name}.ts`);
    return spawnSync(process.execPath, ['--import=tsx', file], { stdio: 'inherit' }).status !== 0;
  });
  if (failed.length > 0) throw new Error(`these benchmarks failed: ${failed.join(', ')}`);
});
