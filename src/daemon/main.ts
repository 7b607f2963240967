#!/usr/bin/env -S MALLOC_ARENA_MAX=1 node --
// Without that `--`, Node takes our --env-file for its own. The variable is as in scripts/packaging/launcher.
import { fileURLToPath } from 'node:url';
import { hasCode } from '../runtime/errors.js';
import { RELEASE } from '../runtime/release.js';
import { keepHeapSmall } from './heap.js';
import { daemonHelp } from '../options/help.js';
import { loadOptions } from '../options/load-options.js';
import { OPTION_GROUPS, OPTIONS } from '../options/option-table.js';
import { readCommandLine } from '../options/option.js';
import { errorText } from '../options/terminal-text.js';

type Stop = 'with-etcd' | 'leave-etcd';

/** Listens from the start, so that a signal during start-up is kept, and a second one cannot cut a stop short. */
const stopAsked = new Promise<Stop>((resolve) => {
  process.on('SIGTERM', () => resolve('with-etcd'));
  process.on('SIGINT', () => resolve('with-etcd'));
  process.on('SIGUSR2', () => resolve('leave-etcd'));
  // Under `etcd-manager dev`, which has been killed.
  if (process.channel) process.on('disconnect', () => resolve('with-etcd'));
});

async function dev(args: string[]): Promise<void> {
  const hungUp = new Promise((resolve) => process.on('SIGHUP', resolve));
  const { runDev } = await import('./dev/run-dev.js');
  await runDev(args, {
    program: fileURLToPath(import.meta.url),
    env: process.env,
    stdout: process.stdout,
    stderr: process.stderr,
    stopAsked: Promise.race([stopAsked, hungUp]),
  });
}

async function main(args: string[]): Promise<void> {
  if (args[0] === 'dev') return dev(args.slice(1));
  const commandLine = readCommandLine(OPTIONS, args);
  if (commandLine.wants !== 'run') {
    process.stdout.write(commandLine.wants === 'help' ? daemonHelp(OPTION_GROUPS) : `${RELEASE}\n`);
    return;
  }
  keepHeapSmall();
  const options = await loadOptions(commandLine.given, process.env);
  // The AWS SDK reads the process's own environment.
  Object.assign(process.env, options.env);
  const { createLogger } = await import('./logger.js');
  const { startDaemon } = await import('./daemon.js');
  const log = createLogger(options, process.stderr);
  for (const note of commandLine.notes) log.info(note);
  for (const note of options.notes) log.warn(note);
  const daemon = await startDaemon(options, log);
  const how = await Promise.race([stopAsked, daemon.failed]).catch(async (fault: unknown) => {
    // A fault of the daemon's is no reason to stop an etcd that serves.
    await daemon.stop('leave-etcd').catch(report);
    throw fault;
  });
  log.info(how === 'with-etcd' ? 'stopping' : 'stopping, and leaving etcd to the next daemon');
  await daemon.stop(how);
}

function report(error: unknown): void {
  process.stderr.write(errorText(error, process.stderr.columns || undefined));
}

// The AWS SDK is bundled, so its notice about the Node that later releases will need is not for operators.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
// Losing the reader of the log must not end the daemon.
process.stderr.on('error', () => {});
process.stdout.on('error', () => {});
try {
  await main(process.argv.slice(2));
  process.exit(0);
} catch (error) {
  report(error);
  process.exit(hasCode(error, 'usage') ? 2 : 1);
}
