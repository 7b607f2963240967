import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { hasCode, invalid, ManagerError, messageOf } from '../runtime/errors.js';

const LARGEST_SETTINGS_BYTES = 64 * 1024;

/** Reads the small text file that an option names. It may be a pipe, so its size is not asked first. */
export async function readSettingsFile(option: string, file: string): Promise<string> {
  const refusal = (problem: string, hint: string): ManagerError =>
    invalid(`${option}: ${file} ${problem}`, hint);
  const bytes = await buffer(createReadStream(file, { end: LARGEST_SETTINGS_BYTES })).catch(
    (error: unknown) => {
      const problem = hasCode(error, 'ENOENT') ? 'does not exist' : `cannot be read: ${messageOf(error)}`;
      throw refusal(problem, 'check the path and its permissions');
    },
  );
  if (bytes.length > LARGEST_SETTINGS_BYTES)
    throw refusal('is larger than 64 KiB', 'check that it is the right file');
  const text = new TextDecoder().decode(bytes);
  if (/[\0\uFFFD]/.test(text)) throw refusal('is not UTF-8 text', 'save it as UTF-8');
  return text.replace(/\r\n?/g, '\n');
}
