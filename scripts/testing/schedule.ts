import { existsSync, readdirSync, statSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { PARTS_DIR } from '../../test/parts/programs.js';
import type { FileResult } from './test-file.js';

const DURATIONS_FILE = path.join(PARTS_DIR, 'test-durations.json');

/** The files named, and the `*.test.ts` files under the folders named. */
export function findTestFiles(paths: string[]): string[] {
  const files = paths.flatMap((name) => {
    if (!existsSync(name)) throw new Error(`there is no test file or folder ${name}`);
    if (!statSync(name).isDirectory()) return [path.normalize(name)];
    const below = readdirSync(name, { recursive: true, encoding: 'utf8' });
    return below.filter((file) => file.endsWith('.test.ts')).map((file) => path.join(name, file));
  });
  return [...new Set(files)];
}

function lastDurations(): Promise<Record<string, number>> {
  return readFile(DURATIONS_FILE, 'utf8')
    .then(JSON.parse)
    .catch(() => ({}));
}

/** A long file that starts last would run alone at the end. With no earlier run, size is the guess. */
export async function longestFirst(files: string[]): Promise<string[]> {
  const durations = await lastDurations();
  const expectedMs = (file: string): number =>
    durations[file] ?? statSync(file).size * (file.startsWith('e2e/') ? 10 : 0.5);
  return files.toSorted((a, b) => expectedMs(b) - expectedMs(a));
}

export async function rememberDurations(results: FileResult[]): Promise<void> {
  const durations = await lastDurations();
  for (const { file, elapsedMs } of results) {
    if (!path.isAbsolute(file)) durations[file] = Math.round(elapsedMs);
  }
  await mkdir(PARTS_DIR, { recursive: true });
  await writeFile(DURATIONS_FILE, JSON.stringify(durations));
}
