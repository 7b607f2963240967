export function namesOf(items: readonly { name: string }[]): string[] {
  return items.map(({ name }) => name);
}

/** `a`, `a and b`, `a, b and c`. */
export function listOf(items: readonly (string | { name: string })[]): string {
  const names = items.map((item) => (typeof item === 'string' ? item : item.name));
  return names.length < 2 ? names.join('') : `${names.slice(0, -1).join(', ')} and ${names.at(-1)}`;
}

/** `1 voter`, `3 voters`. */
export function countOf(count: number | bigint, noun: string): string {
  return `${count} ${noun}${Number(count) === 1 ? '' : 's'}`;
}

/** RFC 3339 in whole seconds. */
export function timeOf(wallMs: number): string {
  return new Date(wallMs).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** Bytewise, so that every host sorts alike whatever its locale. */
export function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : Number(a.name > b.name);
}
