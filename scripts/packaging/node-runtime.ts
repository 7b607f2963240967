import { existsSync } from 'node:fs';
import { chmod, cp, mkdir, readFile, readdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { inTempDir, run } from '../command.js';
import { createEnvironment } from '../parts/conda.js';

/**
 * OpenSSL reads its settings and modules from the folder that it was installed for. That must be one that
 * only root can make, whoever builds the release and wherever it is unpacked.
 */
const INSTALLED_FOR = '/usr/lib/etcd-manager/libexec';

/** Lays out conda-forge's newest Node 24: `libexec/node`, the libraries that it finds beside it, and their licences. */
export function buildNodeRuntime(folder: string): Promise<void> {
  return inTempDir(async (work) => {
    const prefix = path.join(work, 'node');
    await createEnvironment(prefix, ['nodejs=24', `--relocate-prefix=${INSTALLED_FOR}`]);
    const loaded = (await run('ldd', [path.join(prefix, 'bin/node')])).match(/(?<==> ).*(?= \(0x)/g) ?? [];
    const libraries = loaded
      .map((file) => path.relative(prefix, file))
      .filter((file) => file.startsWith('lib/'));
    await cp(path.join(prefix, 'bin/node'), path.join(folder, 'libexec/node'));
    for (const file of libraries) {
      await cp(path.join(prefix, file), path.join(folder, 'libexec', file), { dereference: true });
      await chmod(path.join(folder, 'libexec', file), 0o644);
    }
    await mkdir(path.join(folder, 'licenses'));
    await writeFile(path.join(folder, 'licenses/node.txt'), await licensesOf(prefix, libraries));
  });
}

/** The notices of the packages that these files came from. */
async function licensesOf(prefix: string, shipped: string[]): Promise<string> {
  const records = path.join(prefix, 'conda-meta');
  const notices = [];
  for (const record of (await readdir(records)).filter((name) => name.endsWith('.json')).sort()) {
    const { name, version, license, files, link } = JSON.parse(
      await readFile(path.join(records, record), 'utf8'),
    );
    if (!shipped.some((file) => files.includes(file))) continue;
    const texts = path.join(link.source, 'info/licenses');
    const entries = existsSync(texts) ? await readdir(texts, { recursive: true, withFileTypes: true }) : [];
    notices.push(`${name} ${version} (${license})\n`);
    for (const entry of entries.filter((each) => each.isFile()))
      notices.push(await readFile(path.join(entry.parentPath, entry.name), 'utf8'));
  }
  return notices.join('\n');
}
