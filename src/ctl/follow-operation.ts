import type { ClusterStatus, OperationOutcome } from '../generated/etcdmanager/v1/status.js';
import { ManagerError } from '../runtime/errors.js';
import { withoutFigures } from '../runtime/log.js';
import type { Context } from './context.js';
import { ProgressBar } from './output/progress-bar.js';

/** A new leader may answer for a moment before it has read the record. */
const UNSEEN_LIMIT_MS = 30_000;

/** A lag or a time that moves is no news, but another version of etcd is. */
const shapeOf = (text: string): string => `${withoutFigures(text)} ${text.match(/\b3\.\d+\b/g)?.join()}`;

/** Shows an operation's phases and progress until it ends. Undefined if Ctrl-C came first. */
export async function followOperation(
  context: Context,
  id: string,
  options: { until?(status: ClusterStatus): string | undefined } = {},
): Promise<OperationOutcome | undefined> {
  const daemon = await context.daemon();
  const bar = new ProgressBar(context.terminal.stderr);
  const said = new Map<string, string>();
  const say = (topic: string, text: string, label = ''): void => {
    const shape = shapeOf(text);
    if (text && said.get(topic) !== shape) {
      bar.stop();
      context.output.note(text, label);
    }
    said.set(topic, shape);
  };
  const steps = new Set<string>();
  let seenMs = performance.now();
  try {
    for await (const status of daemon.watch(context.terminal.interrupted())) {
      if (status instanceof ManagerError) {
        say('link', `lost touch with ${daemon.channel.endpoint}; the operation goes on. Trying again`);
        seenMs = performance.now();
        continue;
      }
      say('link', '');
      const { operation, outcomes, lastOutcome } = status;
      const outcome = [lastOutcome, ...outcomes].find((each) => each?.id === id);
      if (outcome && operation?.id !== id) return outcome;
      const pending = status.pending.find(({ operationId }) => operationId === id);
      if (operation?.id === id || pending || !status.leader) seenMs = performance.now();
      if (operation?.id === id) {
        const message = options.until?.(status);
        if (message)
          return { id, kind: operation.kind, result: 'done', message, advice: status.advice, finished: '' };
        say('phase', `${operation.phase}: ${operation.description}`);
        // Without advice, it is a step that ends by itself.
        const step = `${operation.description} ${shapeOf(status.waitingFor)}`;
        if (status.advice.length > 0) say('wait', status.waitingFor, '  waiting: ');
        // The leader comes back to a step between others.
        else if (status.waitingFor && !steps.has(step)) say('wait', status.waitingFor, '  - ');
        steps.add(step);
        say('advice', status.advice.join('; '), '  you can: ');
        bar.update(operation.doneBytes, operation.totalBytes);
      } else if (pending) {
        say('wait', pending.reason, '  waiting: ');
      } else if (performance.now() - seenMs > UNSEEN_LIMIT_MS) {
        throw new ManagerError(
          'failed',
          'the operation no longer runs, and the status does not say how it ended',
          {
            hint: 'etcd-manager-ctl history shows what happened',
          },
        );
      }
    }
    return undefined;
  } finally {
    bar.stop();
  }
}
