import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';

export const read = (file: string): string => readFileSync(file, 'utf8');

export function filesUnder(folder: string): string[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => path.join(entry.parentPath, entry.name));
}

export const PAGES = filesUnder('docs').filter((file) => file.endsWith('.md'));

/** The anchors that GitHub gives a page's headings. */
export function anchorsOf(file: string): string[] {
  const prose = read(file).replace(/^ *```[^]*?^ *```/gm, '');
  return [...prose.matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}
