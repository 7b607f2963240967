/** A process whose tasks die with it, and wait while it is paused. */
export interface Owner {
  dead: boolean;
  pausedUntilMs: number;
}

export interface Task {
  atMs: number;
  order: number;
  /** Clear it to cancel the task. */
  run: (() => void) | undefined;
  owner: Owner | undefined;
}

const isEarlier = (a: Task, b: Task) => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);
const settled = Promise.resolve();

/** Simulated time. It runs one task, lets every promise that follows from it settle, and takes the next. */
export class Scheduler {
  nowMs = 0;
  tasksRun = 0;
  readonly #heap: Task[] = [];
  #order = 0;
  #halted = false;

  after(delayMs: number, run: () => void, owner?: Owner): Task {
    return this.#push({ atMs: this.nowMs + Math.max(0, Math.ceil(delayMs)), order: 0, run, owner });
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  halt(): void {
    this.#halted = true;
  }

  /** Lets time pass until the script has ended or `halt` is called. */
  run(script: () => Promise<void>): Promise<void> {
    this.#halted = false;
    return new Promise((resolve, reject) => {
      const fail = (error: unknown) => {
        this.halt();
        reject(error);
      };
      // A tick that a promise asks for comes once all promises have settled, without a turn of the event loop.
      const askForTick = () => process.nextTick(step);
      const step = () => {
        if (this.#halted) return resolve();
        try {
          this.#runNext();
        } catch (error) {
          fail(error);
        }
        settled.then(askForTick);
      };
      script().then(() => this.halt(), fail);
      settled.then(askForTick);
    });
  }

  #runNext(): void {
    for (;;) {
      const task = this.#pop();
      if (!task) throw new Error('the script waits for something that will never happen');
      const { run, owner } = task;
      if (!run || owner?.dead) continue;
      if (owner && owner.pausedUntilMs > task.atMs) {
        task.atMs = owner.pausedUntilMs;
        this.#push(task);
        continue;
      }
      this.nowMs = task.atMs;
      this.tasksRun += 1;
      return run();
    }
  }

  #push(task: Task): Task {
    const heap = this.#heap;
    task.order = this.#order++;
    let at = heap.length;
    while (at > 0 && isEarlier(task, heap[(at - 1) >> 1])) {
      heap[at] = heap[(at - 1) >> 1];
      at = (at - 1) >> 1;
    }
    heap[at] = task;
    return task;
  }

  #pop(): Task | undefined {
    const heap = this.#heap;
    const first = heap[0];
    const last = heap.pop();
    if (heap.length === 0) return first;
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && isEarlier(heap[child + 1], heap[child])) child += 1;
      if (!isEarlier(heap[child], last)) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = last;
    return first;
  }
}
