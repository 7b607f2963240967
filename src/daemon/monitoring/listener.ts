import { once } from 'node:events';
import { createServer } from 'node:http';
import { probeEtcd } from '../../member/probe.js';
import { onAwsAttempt } from '../../runtime/aws-attempts.js';
import { explain, ManagerError, messageOf } from '../../runtime/errors.js';
import { sharedRun } from '../../runtime/shared-run.js';
import type { DaemonContext } from '../context.js';
import type { RunningDaemon } from '../running-daemon.js';
import { Metrics } from './metrics.js';
import { whyNotReady } from './readiness.js';
import { reader } from './reading.js';

type Answer = [status: number, body: string, contentType?: string];

/** The port is open to anyone, and must not use up the descriptors that the daemon needs. */
const MOST_CONNECTIONS = 64;

/** Serves `/metrics`, `/healthz` and `/readyz`. Load this module only where the port is on. */
export async function listenForMonitors(
  context: DaemonContext,
  currentDaemon: () => RunningDaemon | undefined,
): Promise<{ close(): void }> {
  const { clusterName, metricsAddress, metricsPort } = context.options;
  const metrics = new Metrics(clusterName);
  const read = reader(context, currentDaemon);

  async function readiness(): Promise<Answer> {
    const daemon = currentDaemon();
    if (!daemon) return [503, 'this daemon has no volume yet\n'];
    const probe = await probeEtcd(daemon.etcd);
    const reason = whyNotReady({
      membership: daemon.node.member.membership,
      process: daemon.etcd.state(),
      probe,
    });
    return reason ? [503, `${reason}\n`] : [200, 'ok\n'];
  }

  const pages = new Map<string | undefined, () => Promise<Answer>>([
    [
      '/metrics',
      sharedRun(async () => [200, await metrics.text(await read()), metrics.registry.contentType]),
    ],
    ['/healthz', () => Promise.resolve([200, 'ok\n'])],
    ['/readyz', sharedRun(readiness)],
  ]);
  const notFound = (): Promise<Answer> => Promise.resolve([404, `try ${[...pages.keys()].join(', ')}\n`]);

  const server = createServer({ headersTimeout: 10_000, requestTimeout: 10_000 }, (request, response) => {
    const page = pages.get(request.url?.split('?')[0]) ?? notFound;
    void page()
      .catch((error: unknown): Answer => [500, `${explain(error)}\n`])
      .then(([status, body, type = 'text/plain; charset=utf-8']) =>
        response.writeHead(status, { 'content-type': type }).end(body),
      );
  });
  server.maxConnections = MOST_CONNECTIONS;
  await once(server.listen({ host: metricsAddress, port: metricsPort }), 'listening').catch(
    (cause: unknown) => {
      throw new ManagerError('failed', `cannot serve metrics: ${messageOf(cause)}`, {
        hint: 'give a free --etcd-manager-metrics-port, and a --metrics-address of this host',
        cause,
      });
    },
  );
  server.on('error', (error) => context.log.warn(`the metrics port failed: ${messageOf(error)}`));
  const unsubscribe = onAwsAttempt((attempt) => metrics.count(attempt));
  return {
    close() {
      unsubscribe();
      server.close().closeAllConnections();
    },
  };
}
