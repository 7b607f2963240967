// Takes a fresh checkout to where it can run: dependencies, a build and etcd. It runs before any
// dependency exists, so it is plain JavaScript. Standard output is only the folder that holds etcd.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));

function dependenciesMatchLockFile() {
  return Object.entries(readJson('package-lock.json').packages).every(([folder, locked]) => {
    if (folder === '' || locked.optional) return true;
    const manifest = `${folder}/package.json`;
    return existsSync(manifest) && readJson(manifest).version === locked.version;
  });
}

function step(what, command, args, stdout = process.stderr) {
  const { status, error } = spawnSync(command, args, { stdio: ['ignore', stdout, 'inherit'] });
  if (status === 0) return;
  console.error(`error: could not ${what}${error ? `: ${error.message}` : ''}`);
  process.exit(1);
}

if (!dependenciesMatchLockFile()) {
  console.error('Installing dependencies');
  const flags = ['--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
  step('install the dependencies', 'npm', ['ci', ...flags]);
}
step('build', process.execPath, ['scripts/build.js']);
if (!process.argv.includes('--no-etcd')) {
  step('get etcd', process.execPath, ['--import=tsx', 'scripts/get-etcd.ts'], process.stdout);
}
