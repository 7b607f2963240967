import { parseKey } from '../snapshot/key-text.js';
import { plainText, type ValueKind } from '../options/value-kinds.js';
import { optional, type Option } from '../options/option.js';

export const keyPrefix: ValueKind<Buffer> = {
  placeholder: 'PREFIX',
  parse: (text) => parseKey(plainText('PREFIX').parse(text)),
};

export function prefixOption(help: string): Option<Buffer | undefined> {
  return optional(keyPrefix, help);
}
