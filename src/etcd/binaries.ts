import { execFile } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import semver from 'semver';
import { bareVersion, minorOf } from '../cluster/spec.js';
import { invalid, ManagerError, messageOf } from '../runtime/errors.js';

const KOPS_BIN_DIR = '/opt';
/** The programs lie in a version's folder, or further down where that folder is etcd's image. */
const LAYOUTS = ['.', 'usr/local/bin'];
const FOLDER = /^etcd-v(\d+\.\d+\.\d+(?:-[\w.]+)?)$/;
const OLDEST_RESTORE_TOOL = '3.5.10';
const BUNDLED_RESTORE_TOOL = fileURLToPath(new URL('../bin/etcdutl', import.meta.url));
const VERSION_TIMEOUT_MS = 20_000;

/** Finds etcd's programs on this host. */
export class Binaries {
  readonly #root: string;
  readonly #searchPath: string[];
  readonly #etcdFromPath: boolean;
  readonly #answers = new Map<string, Promise<string>>();

  /** `path` is the value of PATH. With a `binDir`, etcd comes from there alone. */
  constructor(options: { binDir?: string | undefined; path: string }) {
    this.#root = path.resolve(options.binDir ?? KOPS_BIN_DIR);
    this.#searchPath = options.path.split(path.delimiter).filter((entry) => path.isAbsolute(entry));
    this.#etcdFromPath = options.binDir === undefined;
  }

  /** The path of etcd for this version, with or without its `v`. */
  async find(version: string): Promise<string> {
    const wanted = bareVersion(version);
    const places = this.#places(wanted, 'etcd');
    const [inFolder] = executables(places);
    if (inFolder) return inFolder;
    const onPath = await this.#etcdOnPath();
    if (onPath?.version === wanted) return onPath.file;
    if (this.#etcdFromPath) places.push(onPath ? `PATH (which has ${onPath.version})` : 'PATH');
    throw new ManagerError('not-found', `etcd ${wanted} is not installed: tried ${places.join(', ')}`, {
      hint: `put it in ${path.join(this.#root, `etcd-v${wanted}`)}, or name another place with --etcd-bin-dir`,
    });
  }

  /** Every version that `find` finds, oldest first. */
  async versions(): Promise<string[]> {
    const found = new Set<string>();
    for (const version of await this.#folderVersions()) {
      if (executables(this.#places(version, 'etcd')).length > 0) found.add(version);
    }
    const onPath = await this.#etcdOnPath();
    if (onPath) found.add(onPath.version);
    return [...found].sort(semver.compare);
  }

  /** What the binary says of itself. kOps links the folders of older patches to the newest. */
  async actualVersion(version: string): Promise<string> {
    return this.#ask(await this.find(version), '--version');
  }

  /** An etcdutl that can raise the revision. Every supported server reads what 3.5's writes. */
  async restoreTool(): Promise<string> {
    const files = executables([
      ...(await this.#folderVersions()).flatMap((version) => this.#places(version, 'etcdutl')),
      ...this.#searchPath.map((directory) => path.join(directory, 'etcdutl')),
      BUNDLED_RESTORE_TOOL,
    ]);
    const tools: { file: string; version: string }[] = [];
    for (const file of files) {
      const version = await this.#ask(file, 'version').catch(() => undefined);
      if (version && semver.gte(version, OLDEST_RESTORE_TOOL)) tools.push({ file, version });
    }
    tools.sort((a, b) => minorOf(a.version) - minorOf(b.version) || semver.rcompare(a.version, b.version));
    if (tools[0]) return tools[0].file;
    throw new ManagerError(
      'not-found',
      `no etcdutl ${OLDEST_RESTORE_TOOL} or later is installed: tried ${this.#root}/etcd-v*, PATH, ${BUNDLED_RESTORE_TOOL}`,
      { hint: 'put the etcdutl of an etcd 3.5 release in one of those places' },
    );
  }

  #places(version: string, program: string): string[] {
    // A version comes from the store, and must not lead out of the folder.
    if (!FOLDER.test(`etcd-v${version}`)) {
      throw invalid(`the etcd version ${JSON.stringify(version)} is not of the form 3.5.16`);
    }
    return LAYOUTS.map((layout) => path.join(this.#root, `etcd-v${version}`, layout, program));
  }

  async #folderVersions(): Promise<string[]> {
    const names = await readdir(this.#root).catch(() => []);
    return names.flatMap((name) => FOLDER.exec(name)?.[1] ?? []).filter((version) => semver.valid(version));
  }

  async #etcdOnPath(): Promise<{ file: string; version: string } | undefined> {
    if (!this.#etcdFromPath) return undefined;
    const [file] = executables(this.#searchPath.map((directory) => path.join(directory, 'etcd')));
    if (!file) return undefined;
    return this.#ask(file, '--version').then(
      (version) => ({ file, version }),
      () => undefined,
    );
  }

  /** Runs each file once, however many links lead to it, and again if it is replaced. */
  async #ask(file: string, argument: string): Promise<string> {
    const { dev, ino, ctimeMs } = await stat(file);
    const key = [dev, ino, ctimeMs].join();
    let answer = this.#answers.get(key);
    if (!answer) {
      answer = versionOf(file, argument);
      this.#answers.set(key, answer);
      answer.catch(() => this.#answers.delete(key));
    }
    return answer;
  }
}

async function versionOf(file: string, argument: string): Promise<string> {
  try {
    const { stdout } = await promisify(execFile)(file, [argument], {
      env: { ETCD_UNSUPPORTED_ARCH: process.arch },
      timeout: VERSION_TIMEOUT_MS,
    });
    const version = semver.valid(/^etcd\w* version: (\S+)/im.exec(stdout)?.[1]);
    if (!version) throw new Error('it printed no version');
    return version;
  } catch (cause) {
    throw new ManagerError(
      'failed',
      `${file} does not run: ${messageOf(cause).split('\n', 2).join(' ').trim()}`,
      {
        hint: 'replace it with a build for this machine',
        cause,
      },
    );
  }
}

/** Every report asks this of each version's folder, where the thread pool would cost far more than the calls. */
function executables(files: string[]): string[] {
  return files.filter((file) => {
    try {
      if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return false;
      accessSync(file, constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}
