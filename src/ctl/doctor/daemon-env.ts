import { stat } from 'node:fs/promises';
import { listOf } from '../../cluster/phrases.js';
import { parseEnvFile } from '../../options/env-file.js';
import { readSettingsFile } from '../../options/settings-file.js';
import { messageOf } from '../../runtime/errors.js';
import type { Context } from '../context.js';
import type { CheckResult } from './findings.js';

/** Lays the daemon's files over this process's environment, so that the store and the cloud are called as it calls them. */
export async function useDaemonEnv({ options, terminal }: Context, files: string[]): Promise<CheckResult> {
  if (options['env-file']) return { detail: `using ${options['env-file']}, as given` };
  if (files.length === 0) return { detail: 'the daemon has none, so your own environment is used' };
  for (const file of files) {
    try {
      if (!(await stat(file)).isFile()) throw new Error('it is not a regular file');
      Object.assign(terminal.env, parseEnvFile(await readSettingsFile('--env-file', file), file));
    } catch (error) {
      return {
        detail: `the daemon's ${file} is not used: ${messageOf(error)}`,
        fix: "run this as the daemon's user, or give --env-file with the same variables",
      };
    }
  }
  return { detail: `using the daemon's ${listOf(files)}` };
}
