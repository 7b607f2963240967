import { timeOf } from '../../cluster/phrases.js';
import { StatusServiceService as STATUS } from '../../generated/etcdmanager/v1/status.js';
import { sleep, type Clock } from '../../runtime/clock.js';
import { toJson } from '../../runtime/json.js';
import type { RequestRouter } from '../request-router.js';
import type { RpcServer } from '../server.js';

const WATCH_EVERY_MS = 500;
const WATCH_OPERATION_EVERY_MS = 200;

export function serveStatusService(server: RpcServer, source: RequestRouter, clock: Clock): void {
  server.unary(STATUS.getStatus, 'viewer', (request) => source.status(request));
  server.unary(STATUS.getHistory, 'viewer', async () => ({
    entries: (await source.history()).map(({ atMs, by = '', ...entry }) => ({
      ...entry,
      by,
      time: timeOf(atMs),
    })),
  }));
  server.unary(STATUS.getTime, 'viewer', () =>
    Promise.resolve({ time: new Date(clock.wallMs()).toISOString() }),
  );
  server.stream(STATUS.watchStatus, 'viewer', async function* (request, signal) {
    let sent = '';
    while (!signal.aborted) {
      const status = await source.status(request);
      const text = toJson(status);
      if (text !== sent) yield status;
      sent = text;
      await sleep(clock, status.operation ? WATCH_OPERATION_EVERY_MS : WATCH_EVERY_MS, signal);
    }
  });
}
