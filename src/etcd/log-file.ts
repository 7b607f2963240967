import { copyFile, open, stat, truncate, type FileHandle } from 'node:fs/promises';

const MAX_LOG_BYTES = 16 * 1024 ** 2;
const READ_BYTES = 256 * 1024;
/** Enough to hold a panic's first line behind its stack traces. */
const KEPT_CHARACTERS = 256 * 1024;

/** etcd's output. It goes to a file because etcd dies at its next line once a pipe has lost its reader. */
export class LogFile {
  #offset = 0;
  #recent = '';

  constructor(
    readonly file: string,
    private readonly forward: ((lines: string) => void) | undefined,
    private readonly maxBytes = MAX_LOG_BYTES,
  ) {}

  /** The end of what was written since `begin`, as far as `follow` has read. */
  get recent(): string {
    return this.#recent;
  }

  /** Opens the file for appending, and starts following at its end. */
  async begin(): Promise<FileHandle> {
    this.#recent = '';
    const handle = await open(this.file, 'a', 0o600);
    this.#offset = (await handle.stat()).size;
    return handle;
  }

  /** Passes on the new whole lines, and keeps the file within its bound. */
  async follow(): Promise<void> {
    const { size } = await stat(this.file);
    if (size < this.#offset) this.#offset = 0;
    if (size > this.#offset) await this.#readTo(size);
    if (size <= this.maxBytes) return;
    // etcd holds the file open, so it is emptied in place. A full disk loses the copy, not the bound.
    await copyFile(this.file, `${this.file}.1`).catch(() => {});
    await this.#readTo((await stat(this.file)).size);
    await truncate(this.file);
    this.#offset = 0;
  }

  async #readTo(size: number): Promise<void> {
    await using handle = await open(this.file, 'r');
    while (this.#offset < size) {
      const buffer = Buffer.alloc(Math.min(READ_BYTES, size - this.#offset));
      const { bytesRead } = await handle.read({ buffer, position: this.#offset });
      // Half a line waits for its end, unless it fills the buffer.
      const length = buffer.lastIndexOf('\n') + 1 || (bytesRead === READ_BYTES ? bytesRead : 0);
      if (length === 0) return;
      this.#offset += length;
      const lines = buffer.toString('utf8', 0, length);
      this.#recent = (this.#recent + lines).slice(-KEPT_CHARACTERS);
      this.forward?.(lines);
    }
  }
}
