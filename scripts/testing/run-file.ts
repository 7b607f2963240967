// Runs one test file with mocha, and writes the outcome as JSON. Usage: run-file FILE TEMP OUTCOME [GREP]
import { readFileSync, writeFileSync } from 'node:fs';
import Mocha from 'mocha';
import { failureOf } from './failure.js';
import type { Outcome } from './test-file.js';

const [file, temp, outcomeFile, grep] = process.argv.slice(2) as [string, string, string, string?];
// Set only now, so that tsx keeps the cache that all files share in the usual temporary folder.
process.env.TMPDIR = temp;
const { timeout } = JSON.parse(readFileSync('.mocharc.json', 'utf8'));
const inCi = process.env.CI === 'true';
const mocha = new Mocha({ timeout, grep, forbidOnly: inCi, forbidPending: inCi, color: false });
const outcome: Outcome = { passed: 0, failed: [], leftOut: [] };
const save = (finished: boolean): void =>
  writeFileSync(outcomeFile, JSON.stringify({ ...outcome, finished }));

// As mocha's own command does: a rejection that nothing handles fails the running test.
process.on('unhandledRejection', (reason) => {
  throw reason;
});

try {
  await mocha.addFile(file).loadFilesAsync();
} catch (error) {
  outcome.failed.push(failureOf('the file did not load', error as Error));
  save(true);
  throw error;
}
mocha
  .run(() => {
    save(true);
    process.exit();
  })
  .on('pass', () => (outcome.passed += 1))
  .on('fail', (test, error) => {
    // The reporter has heard of it first, and has turned both values into text.
    const { showDiff, generateDiff } = Mocha.reporters.Base;
    const diff = showDiff(error) ? generateDiff(error.actual, error.expected) : '';
    outcome.failed.push(failureOf(test.fullTitle(), error, diff));
    // The file may yet hang and be stopped.
    save(false);
  })
  .on('pending', (test) => outcome.leftOut.push(test.fullTitle()));
