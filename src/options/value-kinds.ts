import path from 'node:path';
import { formatDuration, maybeMonths, parseDurationMs } from '../runtime/duration.js';
import { invalid, ManagerError } from '../runtime/errors.js';
import { redactValue } from '../runtime/redact.js';
import { didYouMean, quote } from './typed-text.js';

/** How the text of a setting becomes a value. */
export interface ValueKind<T> {
  /** Stands for the value in `--help`. A switch has none. */
  placeholder?: string;
  /** Every value, where there are few. A shell offers them. */
  choices?: string[];
  /** Throws `invalid(...)` with words that follow the value, such as "is not a port". */
  parse(text: string): T;
}

export function valueKind<T>(placeholder: string, parse: (text: string) => T): ValueKind<T> {
  return { placeholder, parse };
}

/** Reads one value. `origin` says where it was given, such as `--grpc-port`. */
export function parseValue<T>(kind: ValueKind<T>, text: string, origin: string): T {
  try {
    return kind.parse(text.trim());
  } catch (cause) {
    if (!(cause instanceof ManagerError)) throw cause;
    // A secret may be recognisable only in the whole value.
    const wrong = cause instanceof WrongPart && redactValue(text) === text ? cause.part : text;
    throw new ManagerError('usage', `${origin}: ${quote(wrong)} ${cause.message}`, {
      hint: cause.hint,
      cause,
    });
  }
}

class WrongPart extends ManagerError {
  constructor(
    readonly part: string,
    cause: ManagerError,
  ) {
    super('usage', cause.message, { hint: cause.hint, cause });
  }
}

/** Reads one part of a value, such as the address in NAME=ADDRESS, so that an error quotes only that part. */
export function parsePart<T>(kind: ValueKind<T>, part: string): T {
  try {
    return kind.parse(part);
  } catch (cause) {
    throw cause instanceof ManagerError ? new WrongPart(part, cause) : cause;
  }
}

export function matching(
  placeholder: string,
  pattern: RegExp,
  what: string,
  hint: string,
): ValueKind<string> {
  return valueKind(placeholder, (text) => {
    if (!pattern.test(text)) throw invalid(`is not ${what}`, hint);
    return text;
  });
}

export function plainText(placeholder: string): ValueKind<string> {
  return valueKind(placeholder, (text) => {
    if (text === '') throw invalid('is empty', 'give a value, or leave the option out');
    if (/\p{Cc}/u.test(text)) throw invalid('holds a control character', 'type it again on one line');
    return text;
  });
}

/** `specProblem` lets leading zeros pass, since a stored spec may have them. They are not dropped: 3.5.03 may mean 3.5.30. */
export const typedVersion = valueKind('VERSION', (text) => {
  if (/^v?(\d+\.)*0\d/.test(text))
    throw invalid('has a number with a leading zero', 'write the version as etcd does, such as 3.5.30');
  return plainText('VERSION').parse(text);
});

/** Made absolute, because etcd and the ctl run in other directories. */
export function filePath(placeholder: string): ValueKind<string> {
  return valueKind(placeholder, (text) => {
    if (text.startsWith('~')) throw invalid('starts with a ~ that no shell expanded', 'write the full path');
    return path.resolve(plainText(placeholder).parse(text));
  });
}

export const onOff: ValueKind<boolean> = {
  parse(text) {
    if (/^(1|t|true|yes|on)$/i.test(text)) return true;
    if (/^(0|f|false|no|off)$/i.test(text)) return false;
    throw invalid('is neither true nor false', 'write true or false');
  },
};

export function oneOf<const T extends string>(...choices: T[]): ValueKind<T> {
  return {
    placeholder: choices.join('|'),
    choices,
    parse(text) {
      const choice = choices.find((each) => each === text.toLowerCase());
      if (!choice) throw invalid(`is not one of ${choices.join(', ')}`, didYouMean(text, choices));
      return choice;
    },
  };
}

export function wholeNumber(min: number, max: number, placeholder = 'N'): ValueKind<number> {
  return valueKind(placeholder, (text) => {
    const value = /^[-+]?\d+$/.test(text) ? Number(text) : NaN;
    if (!(value >= min && value <= max)) throw invalid(`is not a whole number from ${min} to ${max}`);
    return value;
  });
}

const CENTURY_MS = 100 * 365 * 86_400_000;

export function duration(leastMs = 0): ValueKind<number> {
  return valueKind('DURATION', (text) => {
    const durationMs = parseDurationMs(text);
    if (maybeMonths(text)) throw monthsOrMinutes('90m');
    if (durationMs === undefined) {
      throw invalid('is not a duration', 'give each number a unit, as in 90s, 1h30m or 7d');
    }
    if (durationMs < leastMs) throw invalid(`is less than ${formatDuration(leastMs)}`);
    if (durationMs > CENTURY_MS) throw invalid('is more than 100 years');
    return durationMs;
  });
}

/** For how long something is kept or lasts, where a bare `6m` is more likely to be meant as months. */
export function lifetime(leastMs = 0, mostMonths = 120): ValueKind<number> {
  return valueKind('DURATION', (text) => {
    const count = Number(/^\+?([\d.]+)m$/i.exec(text)?.[1]);
    if (count > 0 && count <= mostMonths) throw monthsOrMinutes(`0h${count}m`);
    return duration(leastMs).parse(text);
  });
}

function monthsOrMinutes(minutes: string): ManagerError {
  return invalid(
    'could mean months or minutes',
    `write months as days, such as 180d, and minutes as in ${minutes}`,
  );
}

/** As in etcd, a bare number counts hours. */
export const hoursOrDuration: ValueKind<number> = {
  placeholder: 'DURATION',
  parse: (text) => duration().parse(/^\d+$/.test(text) ? `${text}h` : text),
};

/** Nobody means so few bytes by a number with no unit. */
const SMALLEST_BARE_BYTES = 2 ** 16;

export function byteSize(leastBytes: number): ValueKind<number> {
  return valueKind('SIZE', (text) => {
    const [, amount, prefix, binary] =
      /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?$/.exec(text.toLowerCase()) ?? [];
    const power = prefix ? 'kmgt'.indexOf(prefix) + 1 : 0;
    const sizeBytes = Math.round(Number(amount) * (binary ? 1024 : 1000) ** power);
    const hint = 'write bytes, or a number with a unit, as in 8GiB or 500MB';
    if (!Number.isSafeInteger(sizeBytes)) throw invalid('is not a size', hint);
    // To Kubernetes `100m` is a tenth of a byte, and to Docker `8g` counts in 1024s.
    if (/[mgt]$/.test(text)) throw invalid('could count in 1000s or in 1024s', hint);
    if (/^[1-9]\d{0,2}\.\d{3}(?!\d)/.test(text)) throw invalid('has a dot that could mark thousands', hint);
    if (
      !prefix &&
      (amount?.includes('.') || (sizeBytes > 0 && sizeBytes < SMALLEST_BARE_BYTES && /\d$/.test(text)))
    )
      throw invalid('seems to lack its unit', hint);
    if (sizeBytes < leastBytes) throw invalid(`is less than ${leastBytes} bytes`, hint);
    return sizeBytes;
  });
}
