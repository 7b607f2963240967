import { toggle } from '../../options/option.js';
import { defineCommand } from '../command.js';
import type { Context } from '../context.js';
import { existingSpec } from '../kops-output.js';

/** Scripts give it to every command that changes something. */
const options = { yes: toggle('Changes nothing: this command never asks.') };

export const pause = defineCommand({
  name: 'pause',
  summary: 'Hold automatic repair during manual work',
  details: 'etcd keeps serving. It asks a daemon, or writes to the store if none answers.',
  options,
  examples: ['pause'],
  run: (context) => setPaused(context, true),
});

export const resume = defineCommand({
  name: 'resume',
  summary: 'Let automatic repair go on after a pause',
  options,
  examples: ['resume'],
  run: (context) => setPaused(context, false),
});

async function setPaused(context: Context, paused: boolean): Promise<void> {
  await context.daemonOrStore(
    (daemon) => daemon.setPaused(paused),
    async (store) => {
      const { hasCreatedMarker, readPause, writePause } = await import('../../store/control-files.js');
      // A pause in a mistyped store would hold nothing, while the operator believes that it does.
      if (!(await hasCreatedMarker(store)) && !(await readPause(store))) await existingSpec(store);
      await writePause(store, paused);
    },
  );
  context.output.report({ paused }, () => [
    paused
      ? 'paused: automatic repair is held until etcd-manager-ctl resume'
      : 'resumed: automatic repair goes on',
  ]);
}
