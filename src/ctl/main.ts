#!/usr/bin/env -S node --
// Without that `--`, Node takes our --env-file for its own.
import { hasCode } from '../runtime/errors.js';
import { EXIT } from './exit-status.js';
import { runCtl } from './run.js';

// The AWS SDK is bundled, so its notice about the Node that later releases will need is not for operators.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
// A reader such as `head` may leave early.
process.stdout.on('error', (error) => process.exit(hasCode(error, 'EPIPE') ? EXIT.done : EXIT.failed));

const exitStatus = await runCtl(process.argv.slice(2), {
  stdin: process.stdin,
  stdout: process.stdout,
  stderr: process.stderr,
  env: process.env,
  interrupted() {
    const controller = new AbortController();
    process.once('SIGINT', () => controller.abort());
    return controller.signal;
  },
});
// A connection that never completed would keep the process alive.
process.stdout.write('', () => process.stderr.write('', () => process.exit(exitStatus)));
