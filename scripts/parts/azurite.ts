import { AZURITE } from '../../test/parts/programs.js';
import { run } from '../command.js';
import { fillOnce } from './cache.js';

/** The last release that runs on Node 20. It has some 370 packages, so it stays out of our own node_modules. */
const PACKAGE = 'azurite@3.35.0';

export function installAzurite(): Promise<void> {
  return fillOnce(AZURITE, (staging) =>
    run('npm', ['install', '--prefix', staging, '--ignore-scripts', '--no-audit', '--no-fund', PACKAGE]),
  );
}
