import wrapAnsi from 'wrap-ansi';
import { hintOf, messageOf } from '../runtime/errors.js';

/** Shows control and direction characters as escapes, so that text cannot forge a line or steer a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Wraps text after a label, with later lines indented to match. A long path or URL stays whole. */
export function hanging(label: string, text: string, columns: number): string {
  const body = wrapAnsi(printable(text), Math.max(20, columns - label.length));
  return label + body.replaceAll('\n', `\n${' '.repeat(label.length)}`);
}

/** The `error:` and `hint:` lines. Without a terminal's width each stays one line, for logs and grep. */
export function errorText(error: unknown, columns = Infinity): string {
  const hint = hintOf(error);
  return `${hanging('error: ', messageOf(error), columns)}\n${hint ? `${hanging('hint:  ', hint, columns)}\n` : ''}`;
}
