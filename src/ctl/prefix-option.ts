import { parseKey } from '../backup/key-text.js';
import { plainText, type ValueKind } from '../daemon/settings/value-kinds.js';
import { optional, type Option } from '../daemon/settings/option.js';

export const keyPrefix: ValueKind<Buffer> = {
  placeholder: 'PREFIX',
  parse: (text) => parseKey(plainText('PREFIX').parse(text)),
};

export function prefixOption(help: string): Option<Buffer | undefined> {
  return optional(keyPrefix, help);
}
