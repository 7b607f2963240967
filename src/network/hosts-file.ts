import { once } from 'node:events';
import { constants } from 'node:fs';
import { type FileHandle, open, readFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { readIfPresent } from '../runtime/durable-file.js';
import { hintOf, ignoring, ManagerError, messageOf } from '../runtime/errors.js';
import { type HostsEntry, renderBlock, withBlock } from './hosts-block.js';

/** One character per byte, so that other people's lines survive whatever their encoding. */
const BYTES = 'latin1';
const PAGE_BYTES = 4096;
const LOCK_WAIT_MS = 10_000;
const ATTEMPTS = 10;
const INTENT = '\n#etcd-manager-edit ';

/**
 * Makes this cluster's block hold these entries, and says whether that took a write.
 * The file is edited in place: it is often a bind mount, or the source of one, which a rename would cut off.
 */
export async function writeHostsBlock(request: {
  file: string;
  clusterName: string;
  entries: HostsEntry[];
}): Promise<boolean> {
  const { file } = request;
  const block = renderBlock(request.clusterName, request.entries);
  try {
    const text = (await readIfPresent(file))?.toString(BYTES) ?? '';
    if (!text.includes(INTENT) && withBlock(text, block) === text) return false;
    return await update(file, block);
  } catch (cause) {
    throw new ManagerError('failed', `cannot update ${file}: ${messageOf(cause)}`, {
      hint: hintOf(cause) ?? 'make it writable, or name another file with --hosts-file',
      cause,
    });
  }
}

async function update(file: string, block: string[]): Promise<boolean> {
  // Go daemons take no lock, so each write is read back.
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    await using handle = await open(file, constants.O_RDWR | constants.O_CREAT, 0o644);
    using _lock = await lockFile(handle);
    const before = await finishInterruptedEdit(handle, await readFile(file, BYTES));
    const after = withBlock(before, block);
    if (after === before) return attempt > 0;
    await replace(handle, before, after);
  }
  throw new ManagerError('conflict', 'another program keeps rewriting it');
}

/** An abstract socket is a lock that the kernel gives back when its holder is killed. */
async function lockFile(handle: FileHandle): Promise<Disposable> {
  const { dev, ino } = await handle.stat();
  const deadlineMs = performance.now() + LOCK_WAIT_MS;
  while (performance.now() < deadlineMs) {
    const server = createServer((socket) => socket.destroy());
    const listening = once(server.listen(`\0etcd-manager/hosts/${dev}/${ino}`), 'listening');
    if (await listening.catch(ignoring('EADDRINUSE'))) return { [Symbol.dispose]: () => void server.close() };
    await delay(2);
  }
  throw new ManagerError('unavailable', 'another daemon on this host holds its lock');
}

/**
 * A kill can cut a write only between pages. An edit that spans two is first noted in a comment at the
 * end of the file, from which the next writer finishes it.
 */
async function replace(handle: FileHandle, before: string, after: string): Promise<void> {
  let from = 0;
  while (from < after.length && before[from] === after[from]) from++;
  const end = Math.max(before.length, after.length);
  const tail = after.slice(from);
  if (Math.floor(from / PAGE_BYTES) !== Math.floor((end - 1) / PAGE_BYTES)) {
    const note = `${INTENT}${end} ${from} ${Buffer.from(tail, BYTES).toString('base64')};`;
    await writeAt(handle, before.length, '\n'.repeat(end - before.length) + note);
  }
  await writeTail(handle, from, tail, end);
}

async function finishInterruptedEdit(handle: FileHandle, text: string): Promise<string> {
  const at = text.indexOf(INTENT);
  if (at < 0) return text;
  const note = text.slice(at + INTENT.length);
  const [, end, from, base64] = /^(\d+) (\d+) ([\w+/=]*);$/.exec(note) ?? [];
  if (base64 !== undefined && Number(end) === at && Number(from) <= at) {
    const tail = Buffer.from(base64, 'base64').toString(BYTES);
    await writeTail(handle, Number(from), tail, at);
    return text.slice(0, Number(from)) + tail;
  }
  // The note was itself cut short, or someone has edited the file since: only the note goes.
  const rest = note.replace(/^.*/, '');
  await writeTail(handle, at, rest, text.length);
  return text.slice(0, at) + rest;
}

/** Pads with blank lines, so that the file is sound even if the truncation never comes. */
async function writeTail(handle: FileHandle, from: number, tail: string, end: number): Promise<void> {
  await writeAt(handle, from, tail.padEnd(end - from, '\n'));
  await handle.truncate(from + tail.length);
}

async function writeAt(handle: FileHandle, position: number, text: string): Promise<void> {
  const { bytesWritten } = await handle.write(text, position, BYTES);
  if (bytesWritten < text.length) throw new ManagerError('failed', 'its file system is full');
}
