import { readFile, readdir } from 'node:fs/promises';
import path from 'node:path';

/** The licence of every library with code in the bundle, given the bundler's list of inputs. */
export async function bundledLicenses(root, inputs) {
  const folders = inputs.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
  const notices = await Promise.all(
    [...new Set(folders)].map((folder) => notice(path.resolve(root, folder))),
  );
  return [...new Set(notices)].sort().join(`\n${'-'.repeat(80)}\n\n`);
}

async function notice(folder) {
  const { name, version, license } = JSON.parse(await readFile(path.join(folder, 'package.json'), 'utf8'));
  const files = (await readdir(folder)).filter((file) => /^(licen[cs]e|copying|notice)/i.test(file));
  const texts = await Promise.all(files.map((file) => readFile(path.join(folder, file), 'utf8')));
  return [`${name} ${version} (${license ?? 'see below'})\n`, ...texts].join('\n');
}
