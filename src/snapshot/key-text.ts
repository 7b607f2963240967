import { invalid } from '../runtime/errors.js';

// A key is any bytes. One that plain text would confuse with another is spelt in quotes, as in "/a\xff".

/** What Node makes of bytes that are not UTF-8, in a key or on a command line. */
const REPLACEMENT = '\ufffd';
const UNSEEN = /[\p{C}\p{Default_Ignorable_Code_Point}\ufffd]|(?! )\p{Z}/u;
/** Any other text is taken as it is, quotes and backslashes too. */
const SPELT = /^"(?=.*\\)((?:[^\\"]|\\x[\da-fA-F]{2})+)"$/s;

/** No two keys have the same text, and `parseKey` reads it back. JSON has its own escapes for all that is UTF-8. */
export function keyText(key: Buffer, { json }: { json: boolean }): string {
  const text = key.toString();
  const isPlain = json ? !text.includes(REPLACEMENT) : isLegible(key) && text === text.trim();
  return isPlain && !SPELT.test(text) ? text : spelt(key);
}

/** For a sentence, where every key is in quotes. */
export function quotedKey(key: Buffer): string {
  return isLegible(key) ? JSON.stringify(key.toString()) : spelt(key);
}

/** A key or a prefix as an operator gives it. */
export function parseKey(text: string): Buffer {
  if (text.includes(REPLACEMENT)) {
    throw invalid(
      `the key ${JSON.stringify(text)} is not UTF-8`,
      String.raw`spell it in double quotes with \xNN for a byte, as in '"/a\xff"'`,
    );
  }
  const inside = SPELT.exec(text)?.[1];
  if (inside === undefined) return Buffer.from(text);
  const bytes = Buffer.from(inside)
    .toString('latin1')
    .replace(/\\x(..)/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
  return Buffer.from(bytes, 'latin1');
}

function spelt(key: Buffer): string {
  const escape = (byte: string): string => `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;
  return `"${key.toString('latin1').replace(/[^!-~]|["\\]/g, escape)}"`;
}

/** An accent may be part of its letter or follow it, and both look the same. */
function isLegible(key: Buffer): boolean {
  const text = key.toString();
  return !UNSEEN.test(text) && text === text.normalize();
}
