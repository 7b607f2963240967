export type OutputStream = NodeJS.WritableStream & { isTTY?: boolean; columns?: number };

/** All that the ctl takes from its process. */
export interface Terminal {
  stdin: NodeJS.ReadableStream & { isTTY?: boolean };
  stdout: OutputStream;
  stderr: OutputStream;
  /** The live environment: the AWS SDK sees what is set here. */
  env: Record<string, string | undefined>;
  /** Takes over the next Ctrl-C, which otherwise ends the process. */
  interrupted(): AbortSignal;
}
