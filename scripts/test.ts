// Runs test files side by side. Usage: npm test -- [--all] [--grep TEXT] [--jobs N] [--file-limit 10m] [FILE|FOLDER]...
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { parseDurationMs } from '../src/runtime/duration.js';
import { script } from './command.js';
import { failureLines } from './testing/failure.js';
import { longestFirst, rememberDurations } from './testing/schedule.js';
import { selectFiles } from './testing/selection.js';
import { type FileResult, interruption, runTestFile } from './testing/test-file.js';

/** End-to-end stories mostly wait, so there are more jobs than cores. */
const DEFAULT_JOBS = Math.min(availableParallelism() * 2, 8);
const SLOWEST_SHOWN = 10;

const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;

function section(title: string, lines: string[]): void {
  if (lines.length > 0) console.log(`${title}\n${lines.map((line) => `  ${line}\n`).join('')}`);
}

function summarise(results: FileResult[], omitted: number): boolean {
  const slowest = results.toSorted((a, b) => b.elapsedMs - a.elapsedMs).slice(0, SLOWEST_SHOWN);
  const passed = results.reduce((sum, result) => sum + result.passed, 0);
  const failed = results.flatMap((result) =>
    result.failed.map((failure) => ({ ...failure, title: `${result.file}: ${failure.title}` })),
  );
  const leftOut = results.flatMap((result) => result.leftOut.map((title) => `${result.file}: ${title}`));
  if (passed + failed.length + leftOut.length === 0)
    failed.push({ title: 'no test was selected', message: '', frames: [] });

  section(
    'Slowest files:',
    slowest.map(({ file, elapsedMs }) => `${seconds(elapsedMs).padStart(8)}  ${file}`),
  );
  section('Left out ("npm run parts", run as root, installs every part):', leftOut);
  if (omitted > 0) console.log(`"npm test -- --all" runs ${omitted} slower files as well.\n`);
  section('Failed:', failureLines(failed));
  console.log(`${passed} passed, ${failed.length} failed`);
  return failed.length === 0;
}

await script(async () => {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      all: { type: 'boolean', default: false },
      grep: { type: 'string', short: 'g' },
      jobs: { type: 'string', short: 'j', default: String(DEFAULT_JOBS) },
      'file-limit': { type: 'string', default: '10m' },
    },
  });
  if (!/^[1-9]\d*$/.test(values.jobs)) throw new Error(`--jobs must be 1 or more, not "${values.jobs}"`);
  const limitMs = parseDurationMs(values['file-limit']);
  if (!limitMs) throw new Error(`--file-limit must be a duration such as 10m, not "${values['file-limit']}"`);
  const signal = interruption();
  const options = { grep: values.grep, limitMs, signal };

  const { files, omitted } = selectFiles(positionals, values.all);
  const queue = await longestFirst(files);
  const total = queue.length;
  const results: FileResult[] = [];
  async function work(): Promise<void> {
    while (queue.length > 0 && !signal.aborted) {
      const result = await runTestFile(queue.shift()!, options);
      results.push(result);
      console.log(`[${results.length}/${total}] ${result.file} (${seconds(result.elapsedMs)})`);
      console.log(`${result.output.replace(/^\n+/, '').trimEnd()}\n`);
    }
  }
  await Promise.all(Array.from({ length: Math.min(Number(values.jobs), total) }, work));

  if (!values.grep && !signal.aborted) await rememberDurations(results);
  if (!summarise(results, omitted) || signal.aborted) process.exitCode = 1;
});
