export type OutputStream = NodeJS.WritableStream & {
  isTTY?: boolean;
  columns?: number;
  writableNeedDrain?: boolean;
};

/** All that the ctl takes from its process. */
export interface Terminal {
  stdin: NodeJS.ReadableStream & { isTTY?: boolean };
  stdout: OutputStream;
  stderr: OutputStream;
  /** The live environment: the AWS SDK sees what is set here. */
  env: NodeJS.ProcessEnv;
  /** Takes over the next Ctrl-C and a reader that leaves, either of which otherwise ends the process. */
  interrupted(): AbortSignal;
}

/** Why `interrupted` aborts when a reader such as `head` has had enough. It is no failure. */
export class ReaderLeft extends Error {}
