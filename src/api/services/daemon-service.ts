import { isIP } from 'node:net';
import type { MethodDefinition } from '@grpc/grpc-js';
import * as z from 'zod';
import { backupFactsSchema } from '../../cluster/backup-facts.js';
import { fencedOrderSchema } from '../../cluster/order.js';
import { askSchema } from '../../cluster/peer.js';
import { encodeRecord, parseRecord } from '../../cluster/record-format.js';
import { DaemonServiceService as DAEMON, type Caller } from '../../generated/etcdmanager/v1/daemon.js';
import { endpointOf } from '../../network/discovery.js';
import { invalid, ManagerError, refused } from '../../runtime/errors.js';
import { parseExactly, parseJson, toJson } from '../../runtime/json.js';
import type { Identity } from '../access.js';
import type { RequestRouter, ServedDaemon } from '../request-router.js';

const phaseSchema = z.enum(['probe', 'claim', 'hold', 'release']);
const PLAIN_NAME = /^\w[\w.-]{0,252}$/;

/** Every method fails until the volume has been read: a daemon must not vouch for a disk that it has not seen. */
export function serveDaemonService(router: RequestRouter): void {
  const { server } = router;
  function serve<Request extends { caller?: Caller | undefined }, Reply>(
    method: MethodDefinition<Request, Reply>,
    handle: (request: Request, own: ServedDaemon, caller: Caller) => Promise<NoInfer<Reply>>,
  ): void {
    server.unary(method, 'daemon', async (request, identity) => {
      const own = router.daemon();
      const caller = checkCaller(request.caller, router, identity);
      await own.node.self.admit({ name: caller.name, endpoint: endpointOf(caller) });
      own.mesh.heard({ name: caller.name, host: caller.host, port: caller.port });
      return handle(request, own, caller);
    });
  }

  server.unary(DAEMON.identify, 'daemon', (request, identity) => {
    const { node } = router.daemon();
    const caller = checkCaller(request.caller, router, identity);
    return Promise.resolve(node.self.identify({ name: caller.name, endpoint: endpointOf(caller) }));
  });
  serve(DAEMON.lease, ({ phase, term, level, backupDaemon }, { node: { self } }, caller) =>
    self.lease({ phase: phaseSchema.parse(phase), term, level, backupDaemon, candidate: caller.name }),
  );
  serve(DAEMON.report, async ({ fence }, { node }) => ({
    json: toJson(await node.self.report(fence && { term: fence.term, step: Number(fence.step) })),
  }));
  serve(DAEMON.obey, ({ json }, { node }) =>
    node.self.obey(parseExactly(fencedOrderSchema, JSON.parse(json), 'the order')).then(() => ({})),
  );
  serve(DAEMON.fetchRecord, async ({ have }, { node, discovery }) => {
    const record = await node.self.fetchRecord(have);
    return { json: record ? encodeRecord(record) : '', sightings: discovery.book.sightings() };
  });
  serve(DAEMON.keepRecord, ({ json }, { node }) =>
    node.self.keepRecord(parseRecord(json, 'the record')).then(() => ({})),
  );
  serve(DAEMON.keepBackupFacts, ({ json }, { duty }) => {
    duty.runner.inherit(parseJson(backupFactsSchema, json, 'the facts of the backups'));
    return Promise.resolve({});
  });
  serve(DAEMON.ask, async ({ json }, { node }) => ({
    operationId: await node.self.ask(parseExactly(askSchema, JSON.parse(json), 'the request')),
  }));
  serve(DAEMON.nudge, (_request, { node }) => node.self.nudge().then(() => ({})));
}

function checkCaller(caller: Caller | undefined, router: RequestRouter, { role }: Identity): Caller {
  const { clusterName } = router.context.options;
  const { name } = router.daemon().self;
  const certified = role?.role === 'daemon' ? role.name : undefined;
  if (
    !caller ||
    !PLAIN_NAME.test(caller.name) ||
    !isIP(caller.host) ||
    caller.port < 1 ||
    caller.port > 65_535
  ) {
    throw invalid('the call does not say who and where its sender is');
  }
  if (certified !== undefined && certified !== caller.name) {
    throw new ManagerError('denied', `the certificate is ${certified}'s, not ${caller.name}'s`);
  }
  if (caller.clusterName !== clusterName || caller.callee !== name) {
    throw refused(`this address belongs to ${name} of the cluster ${clusterName}`);
  }
  return caller;
}
