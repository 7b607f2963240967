import { Document, parse, Scalar, visit } from 'yaml';
import { makeAsServed } from './as-served.js';
import { isObject, objectAt, parseStoredJson, type Json } from './json.js';
import { decodeObject, type Decoded } from './stored-value.js';

/** What a terminal must not be sent raw. Only between double quotes can YAML hold it as an escape. */
const NEEDS_ESCAPE = /(?!\n)[\p{Cc}\p{Bidi_Control}\u2028\u2029\ufeff\ufffe\uffff]/u;
/** What kubectl's YAML reader takes for a number or a merge, beyond what the standard does. */
const NOT_TEXT_TO_GO = /^(?:[-+]?0[xob][\da-f_]+|[-+]?[\d_]*\.?[\d_]+(?:\.?e[-+]?[\d_]+)?|<<|=)$/i;
const LONGEST_NUMBER = 400;

/** The object as the API server would serve it at that revision. No number is rounded. */
export function servedObject(value: Buffer, revision: bigint | undefined): Decoded {
  const decoded = decodeObject(value, parseExactly);
  makeAsServed(decoded.object);
  if (revision) objectAt(decoded.object, 'metadata').resourceVersion = String(revision);
  return decoded;
}

function parseExactly(text: string): Json {
  const rounded = parseStoredJson(text);
  if (!/[:,[]\s*-?\d{16}/.test(text)) return rounded;
  return parse(text, { schema: 'json', intAsBigInt: true, uniqueKeys: false }) as Json;
}

export function yamlText(value: Json): string {
  const document = new Document(value, {
    aliasDuplicateObjects: false,
    compat: 'yaml-1.1',
    sortMapEntries: true,
  });
  visit(document, {
    Scalar(_key, node) {
      const { value: text } = node;
      if (typeof text !== 'string') return;
      const isBlank = text.includes('\n') && !text.trim();
      if (isBlank || NEEDS_ESCAPE.test(text) || (text.length < LONGEST_NUMBER && NOT_TEXT_TO_GO.test(text)))
        node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document
    .toString({ lineWidth: 0, indentSeq: false, doubleQuotedAsJSON: true })
    .replace(/[\ufeff\ufffe\uffff]/g, (character) => `\\u${character.charCodeAt(0).toString(16)}`);
}

/** As kubectl prints it, with sorted keys. `JSON.stringify` cannot write a bigint. */
export function jsonText(value: Json | undefined, indent = ''): string {
  const inner = `${indent}    `;
  const block = (open: string, items: string[], close: string): string =>
    items.length === 0 ? open + close : `${open}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${close}`;
  if (Array.isArray(value)) {
    const items = value.map((item) => jsonText(item, inner));
    return block('[', items, ']');
  }
  if (!isObject(value)) return typeof value === 'bigint' ? String(value) : JSON.stringify(value ?? null);
  const fields = Object.keys(value)
    .sort()
    .map((name) => `${JSON.stringify(name)}: ${jsonText(value[name], inner)}`);
  return block('{', fields, '}');
}
