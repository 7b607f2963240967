/** `key=value`, or a bare `key` with no value. */
export function splitTag(tag: string): [key: string, value?: string] {
  const at = tag.indexOf('=');
  return at < 0 ? [tag] : [tag.slice(0, at), tag.slice(at + 1)];
}

export function hasTags(tags: Record<string, string>, wanted: string[]): boolean {
  return wanted
    .map(splitTag)
    .every(([key, value]) => Object.hasOwn(tags, key) && (value === undefined || tags[key] === value));
}
