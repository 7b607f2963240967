import { parseKey } from '../backup/key-text.js';
import { optional, type Option } from '../daemon/settings/option.js';
import { plainText } from '../daemon/settings/value-kinds.js';
import { ManagerError } from '../runtime/errors.js';

/** Unlike other options it may not be empty, or an unset shell variable would mean every key. */
export function prefixOption(help: string): Option<Buffer | undefined> {
  const option = optional(plainText('PREFIX'), help);
  return {
    ...option,
    read(given) {
      if (given.texts.length === 0) return undefined;
      const prefix = parseKey(option.read(given) ?? '');
      if (prefix.length > 0) return prefix;
      throw new ManagerError('usage', `${given.origin} is empty`, { hint: 'leave it out to mean every key' });
    },
  };
}
