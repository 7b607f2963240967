import { invalid, ManagerError } from '../runtime/errors.js';

/** Reads `KEY=VALUE` lines. Errors give the line's number but never its text, which may be a secret. */
export function parseEnvFile(text: string, file: string, option = '--env-file'): Record<string, string> {
  const variables = new Map<string, string>();
  const lines = text.split('\n').map((line) => line.trim());
  for (let index = 0; index < lines.length; index++) {
    let line = lines[index] ?? '';
    if (line === '' || line.startsWith('#')) continue;
    // As in systemd's files, a backslash carries a value in double quotes on to the next line.
    while (/^[^=]*=\s*".*\\$/s.test(line) && index + 1 < lines.length)
      line = `${line.slice(0, -1)}${lines[++index]}`;
    const refusal = (problem: string, hint: string): ManagerError =>
      invalid(`${option}: line ${index + 1} of ${file} ${problem}`, hint);
    const [, key, value] = /^(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(.*)$/s.exec(line) ?? [];
    if (key === undefined || value === undefined) {
      throw refusal(
        'is not KEY=VALUE',
        'a key holds letters, digits and underscores; a comment starts with #',
      );
    }
    if (/^(etcd|aws|s3)_/i.test(key) && key !== key.toUpperCase()) {
      throw refusal(`sets ${key}, which nothing reads`, `did you mean ${key.toUpperCase()}?`);
    }
    const quoted = /^(["'])(.*)\1$/s.exec(value)?.[2];
    if (quoted === undefined && /\s#/.test(value)) {
      throw refusal(
        `has a # after the value of ${key}`,
        'put a comment on a line of its own, or quote the value',
      );
    }
    variables.set(key, quoted ?? value);
  }
  return Object.fromEntries(variables);
}
