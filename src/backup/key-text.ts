import { ManagerError } from '../runtime/errors.js';

// A key is any bytes. One that plain text would confuse with another is spelt in quotes, as in "/a\xff".

/** What Node makes of bytes that are not UTF-8, in a key or on a command line. */
const REPLACEMENT = '\ufffd';
const UNSEEN = /[\p{C}\p{Default_Ignorable_Code_Point}\ufffd]|(?! )\p{Z}/u;
const QUOTED = /^"(.*)"$/s;
const WELL_ESCAPED = /^(?:[^\\"]|\\[\\"]|\\x[\da-fA-F]{2})*$/;

/** No two keys have the same text, and `parseKey` reads it back. JSON has its own escapes for all that is UTF-8. */
export function keyText(key: Buffer, { json }: { json: boolean }): string {
  const text = key.toString();
  const isPlain = json ? !text.includes(REPLACEMENT) : isLegible(key) && text === text.trim();
  return isPlain && !text.startsWith('"') ? text : quotedKey(key);
}

/** For a sentence, where every key is in quotes. */
export function quotedKey(key: Buffer): string {
  if (isLegible(key)) return JSON.stringify(key.toString());
  const escape = (byte: string): string => `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;
  return `"${key
    .toString('latin1')
    .replace(/["\\]/g, '\\$&')
    .replace(/[^ -~]/g, escape)}"`;
}

/** A key or a prefix as an operator gives it. */
export function parseKey(text: string): Buffer {
  const refuse = (problem: string): never => {
    throw new ManagerError('usage', `the key ${JSON.stringify(text)} ${problem}`, {
      hint: String.raw`spell it in double quotes with \xNN for a byte, \\ and \", as in '"/a\xff"'`,
    });
  };
  if (text.includes(REPLACEMENT)) refuse('is not UTF-8');
  const inside = QUOTED.exec(text)?.[1];
  if (inside === undefined) return Buffer.from(text);
  if (!WELL_ESCAPED.test(inside)) refuse('has a stray quote or backslash');
  const bytes = Buffer.from(inside)
    .toString('latin1')
    .replace(/\\(x..|.)/g, (_, code: string) =>
      code.length > 1 ? String.fromCharCode(parseInt(code.slice(1), 16)) : code,
    );
  return Buffer.from(bytes, 'latin1');
}

/** An accent may be part of its letter or follow it, and both look the same. */
function isLegible(key: Buffer): boolean {
  const text = key.toString();
  return !UNSEEN.test(text) && text === text.normalize();
}
