import { invalid } from '../runtime/errors.js';
import { valueAt, type JsonObject } from './json.js';

export type Selector = (labels: JsonObject) => boolean;

const LONGEST_SELECTOR = 4096;
const KEY = String.raw`([\w./-]+)`;
const PRESENCE = new RegExp(`^(!?) ?${KEY}$`);
const EQUALITY = new RegExp(String.raw`^${KEY} ?(==?|!=) ?([\w.-]*)$`);
const MEMBERSHIP = new RegExp(String.raw`^${KEY} (in|notin) ?\(([\w., -]*)\)$`);
const ORDER = new RegExp(String.raw`^${KEY} ?([<>]) ?(\d+)$`);

/** Reads kubectl's `-l`. Undefined for none. */
export function parseSelector(text: string): Selector | undefined {
  if (!text.trim()) return undefined;
  if (text.length > LONGEST_SELECTOR)
    throw invalid(`the label selector is longer than ${LONGEST_SELECTOR} characters`);
  const terms = text.split(/,(?![^(]*\))/).map((term) => parseTerm(term.trim().replace(/\s+/g, ' ')));
  return (labels) => terms.every((term) => term(labels));
}

function parseTerm(term: string): Selector {
  const [, not, present] = PRESENCE.exec(term) ?? [];
  if (present) return (labels) => (valueAt(labels, present) === undefined) === Boolean(not);
  const [, key, operator = '', operand = ''] =
    EQUALITY.exec(term) ?? MEMBERSHIP.exec(term) ?? ORDER.exec(term) ?? [];
  if (!key) {
    throw invalid(
      `${JSON.stringify(term.slice(0, 100))} is not part of a label selector`,
      'write it as kubectl takes it, such as app=web,tier!=db or "env in (a,b)"',
    );
  }
  const values = operand.split(',').map((value) => value.trim());
  return (labels) => {
    const value = valueAt(labels, key);
    if (typeof value !== 'string') return operator === '!=' || operator === 'notin';
    if (operator === '<' || operator === '>')
      return /^\d+$/.test(value) && (operator === '<' ? +value < +operand : +value > +operand);
    return values.includes(value) !== (operator === '!=' || operator === 'notin');
  };
}
