/** A password may hold any character, so the last `@` ends it. The limit keeps a long text quick. */
const USER_INFO = /:\/\/(?:[^\s/:]{0,256}:\S{0,2048}|[^\s/]{1,2048})@/g;
/** Signed URLs carry their secret in the query. */
const QUERY = /(:\/\/[^\s?]{1,2048}\?)[\w%.-]{1,256}=[^\s"']*/g;

/** For any text that people will read: hides the credentials of the URLs in it. */
export function redact(text: string): string {
  return text.replace(USER_INFO, '://***@').replace(QUERY, '$1***');
}

/** For one value as it was typed, which may lack its scheme or have spaces in its password. */
export function redactValue(text: string): string {
  const end = text.lastIndexOf('@');
  const scheme = text.indexOf('://');
  const start = scheme >= 0 && scheme < end ? scheme + '://'.length : 0;
  const hasPassword = end >= 0 && text.slice(start, end).includes(':');
  return redact(hasPassword ? `${text.slice(0, start)}***${text.slice(end)}` : text);
}
