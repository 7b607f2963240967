// Runs one test file with mocha, and writes the outcome as JSON. Usage: run-file FILE TEMP OUTCOME [GREP]
import { readFileSync, writeFileSync } from 'node:fs';
import Mocha from 'mocha';
import type { Outcome } from './test-file.js';

const [file, temp, outcomeFile, grep] = process.argv.slice(2) as [string, string, string, string?];
// Set only now, so that tsx keeps the cache that all files share in the usual temporary folder.
process.env.TMPDIR = temp;
const { timeout } = JSON.parse(readFileSync('.mocharc.json', 'utf8'));
const inCi = process.env.CI === 'true';
const mocha = new Mocha({ timeout, grep, forbidOnly: inCi, forbidPending: inCi, color: false });
const outcome: Outcome = { passed: 0, failed: [], leftOut: [] };

// As mocha's own command does: a rejection that nothing handles fails the running test.
process.on('unhandledRejection', (reason) => {
  throw reason;
});

await mocha.addFile(file).loadFilesAsync();
mocha
  .run(() => {
    writeFileSync(outcomeFile, JSON.stringify(outcome));
    process.exit();
  })
  .on('pass', () => (outcome.passed += 1))
  .on('fail', (test) => outcome.failed.push(test.fullTitle()))
  .on('pending', (test) => outcome.leftOut.push(test.fullTitle()));
