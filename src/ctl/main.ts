#!/usr/bin/env -S node --
// Without that `--`, Node takes our --env-file for its own.
import { hasCode } from '../runtime/errors.js';
import { EXIT } from './exit-status.js';
import { runCtl } from './run.js';
import { ReaderLeft } from './terminal.js';

// The AWS SDK is bundled, so its notice about the Node that later releases will need is not for operators.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
// A reader such as `head` may leave early. A command that has a scratch etcd must still remove it.
const takenOver: AbortController[] = [];
let hasReaderLeft = false;
process.stdout.on('error', (error) => {
  hasReaderLeft ||= hasCode(error, 'EPIPE');
  if (!hasReaderLeft) process.exit(EXIT.failed);
  if (takenOver.length === 0) process.exit(EXIT.done);
  for (const controller of takenOver) controller.abort(new ReaderLeft());
});
process.stderr.on('error', () => {});

const exitStatus = await runCtl(process.argv.slice(2), {
  stdin: process.stdin,
  stdout: process.stdout,
  stderr: process.stderr,
  env: process.env,
  interrupted() {
    const controller = new AbortController();
    takenOver.push(controller);
    process.once('SIGINT', () => controller.abort());
    return controller.signal;
  },
});
const status = hasReaderLeft && exitStatus === EXIT.interrupted ? EXIT.done : exitStatus;
// A connection that never completed would keep the process alive.
process.stdout.write('', () => process.stderr.write('', () => process.exit(status)));
