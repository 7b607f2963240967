import { rm, stat } from 'node:fs/promises';
import path from 'node:path';
import { entriesOf } from '../runtime/durable-file.js';
import { ignoring } from '../runtime/errors.js';

const MOST_KEPT = 3;

export interface SetAsideData {
  directory: string;
  token: string;
  /** When its etcd last wrote. */
  atMs: number;
  sizeBytes: number;
}

/** The members' data in `data-trashcan/`. Anything else there is an operator's, and is left alone. */
export class Trash {
  /** Data that is set aside never changes, so only the directory's names are read each time. */
  #known = new Map<string, SetAsideData>();

  constructor(private readonly root: string) {}

  /** Newest first. */
  async list(): Promise<SetAsideData[]> {
    const found = new Map<string, SetAsideData>();
    for (const name of await entriesOf(this.root)) {
      const data = this.#known.get(name) ?? (await this.#describe(name));
      if (data) found.set(name, data);
    }
    this.#known = found;
    return [...found.values()].sort((a, b) => b.atMs - a.atMs);
  }

  /**
   * Older copies of one epoch go first, so that joins that keep failing cannot push out what a restore kept. The data
   * that an import's abort would bring back stays, however often the source is loaded again.
   */
  async cap(neededToken?: string): Promise<void> {
    const all = await this.list();
    const isRepeat = (data: SetAsideData): number =>
      Number(all.find(({ token }) => token === data.token) !== data);
    const rank = (data: SetAsideData): number => isRepeat(data) || -Number(data.token === neededToken);
    for (const { directory } of all.toSorted((a, b) => rank(a) - rank(b)).slice(MOST_KEPT)) {
      await rm(directory, { recursive: true, force: true });
    }
  }

  async #describe(name: string): Promise<SetAsideData | undefined> {
    const token = /^([\w-]{1,64})(\.\d+)?$/.exec(name)?.[1];
    if (!token) return undefined;
    const directory = path.join(this.root, name);
    const database = await stat(path.join(directory, 'member/snap/db')).catch(ignoring('ENOENT', 'ENOTDIR'));
    return database && { directory, token, atMs: Math.floor(database.mtimeMs), sizeBytes: database.size };
  }
}
