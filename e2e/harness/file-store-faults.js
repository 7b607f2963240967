// Loaded into a daemon with --import. It does for a file store what a front does for S3, which no real directory can.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';

const { open, rename } = fs;
const { PACE_FILE, PHASES_DIR, RECORD_FILE } = process.env;

/** A backup's data is read as the file says: `freely`, `slowly` or `never`. */
async function openPaced(file, ...rest) {
  const handle = await open(file, ...rest);
  if (!file.endsWith('/etcd.backup.gz')) return handle;
  const pace = () => (existsSync(PACE_FILE) ? readFileSync(PACE_FILE, 'utf8') : 'freely');
  const read = handle.read.bind(handle);
  handle.read = async (buffer, offset, length, position) => {
    if (pace() === 'freely') return read(buffer, offset, length, position);
    do await delay(100);
    while (pace() === 'never');
    return read(buffer, offset, Math.min(length, 8192), position);
  };
  return handle;
}

/** The first version of the record in each phase of a restore is copied out, and its writer never hears that it is stored. */
async function renameAndHold(from, to) {
  const text = to === RECORD_FILE && readFileSync(from, 'utf8');
  await rename(from, to);
  const operation = text && JSON.parse(text).operations.find(({ exclusive }) => exclusive);
  if (operation?.kind !== 'restore' || !existsSync(PHASES_DIR)) return;
  const copy = path.join(PHASES_DIR, operation.phase);
  if (existsSync(copy)) return;
  writeFileSync(copy, text);
  await new Promise(() => {});
}

if (PACE_FILE) fs.open = openPaced;
if (PHASES_DIR) fs.rename = renameAndHold;
syncBuiltinESMExports();
