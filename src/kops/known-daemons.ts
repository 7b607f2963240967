import * as z from 'zod';
import type { Clock } from '../runtime/clock.js';
import { readIfPresent, writeDurably } from '../runtime/durable-file.js';
import { parseVersioned, toJson } from '../runtime/json.js';
import { Serial } from '../runtime/serial.js';

const FORMAT = 1;
const MOST_ENTRIES = 64;

const entrySchema = z.object({
  name: z.string(),
  /** `unseen`: a Go daemon had this volume, and nothing has been heard of that host since. */
  kind: z.enum(['go', 'ours', 'gone', 'unseen']),
  sinceMs: z.number(),
});
export type KnownDaemon = z.infer<typeof entrySchema>;
export type Kind = KnownDaemon['kind'];

/**
 * Which kind of daemon each host last ran. Silence changes nothing, so a Go daemon that is rebooting
 * still counts. Daemons of ours pass their entries on, and the later one for a name wins. It is empty
 * in a cluster that never met a Go daemon.
 */
export class KnownDaemons {
  readonly #entries = new Map<string, KnownDaemon>();
  readonly #writes = new Serial();
  #saved = this.#text();

  constructor(private readonly options: { ownName: string; file: string; clock: Clock }) {}

  async load(): Promise<void> {
    const { file } = this.options;
    const text = (await readIfPresent(file))?.toString();
    if (text === undefined) return;
    const { daemons } = parseVersioned(z.object({ daemons: z.array(entrySchema) }), FORMAT, text, file);
    for (const entry of daemons) this.#entries.set(entry.name, entry);
    this.#saved = text;
  }

  save(): Promise<void> {
    return this.#writes.run(async () => {
      const text = this.#text();
      if (text === this.#saved) return;
      await writeDurably(this.options.file, text);
      this.#saved = text;
    });
  }

  entries(): KnownDaemon[] {
    return [...this.#entries.values()];
  }

  kindOf(name: string): Kind | undefined {
    return this.#entries.get(name)?.kind;
  }

  named(...kinds: Kind[]): string[] {
    return this.entries()
      .filter(({ kind }) => kinds.includes(kind))
      .map(({ name }) => name)
      .sort();
  }

  /** When a daemon of ours last took a Go daemon's place, or one was given up. 0 if never. */
  handoverMs(): number {
    const ended = this.entries().filter(({ kind }) => kind === 'ours' || kind === 'gone');
    return Math.max(0, ...ended.map(({ sinceMs }) => sinceMs));
  }

  /** When a host last changed its kind of daemon, in either direction. 0 if never. */
  lastSwapMs(): number {
    return Math.max(0, ...this.entries().map(({ sinceMs }) => sinceMs));
  }

  /** A Go daemon has had this volume, so what was known before may be months old. */
  takeOver(others: string[]): void {
    const { ownName } = this.options;
    this.#set(ownName, 'ours');
    for (const name of this.#entries.keys()) if (name !== ownName) this.#entries.delete(name);
    this.expect(others);
  }

  /** Those of them that nothing is known of may run Go daemons. */
  expect(names: string[]): void {
    for (const name of names)
      if (!this.#entries.has(name)) this.#entries.set(name, { name, kind: 'unseen', sinceMs: 0 });
  }

  /** What this daemon has found out for itself, which overrules all that it was told. */
  note(name: string, kind: Exclude<Kind, 'unseen'>): void {
    if ((this.kindOf(name) ?? 'ours') !== kind) this.#set(name, kind);
  }

  /** For a daemon that came to Go daemons with a blank volume. */
  arrive(): void {
    if (!this.kindOf(this.options.ownName)) this.#set(this.options.ownName, 'ours');
  }

  merge(told: unknown[]): void {
    for (const item of told) {
      const { data: entry } = entrySchema.safeParse(item);
      if (!entry || entry.kind === 'unseen' || entry.name === this.options.ownName) continue;
      const known = this.#entries.get(entry.name);
      const isNews = known
        ? known.kind === 'unseen' || entry.sinceMs > known.sinceMs
        : this.#entries.size < MOST_ENTRIES;
      if (isNews) this.#entries.set(entry.name, entry);
    }
  }

  #set(name: string, kind: Kind): void {
    // Even by a clock that is behind, it must be later than all that is known.
    const sinceMs = Math.max(Math.floor(this.options.clock.wallMs()), this.lastSwapMs() + 1);
    this.#entries.set(name, { name, kind, sinceMs });
  }

  #text(): string {
    return toJson({ format: FORMAT, daemons: this.entries() });
  }
}
