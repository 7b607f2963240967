import { isIP } from 'node:net';
import type { MethodDefinition } from '@grpc/grpc-js';
import * as z from 'zod';
import { backupFactsSchema, type BackupFacts } from '../../cluster/backup-facts.js';
import { fencedOrderSchema } from '../../cluster/order.js';
import { askSchema } from '../../cluster/peer.js';
import { encodeRecord, parseRecord } from '../../cluster/record-format.js';
import { DaemonServiceService as DAEMON, type Caller } from '../../generated/etcdmanager/v1/daemon.js';
import type { AddressBook } from '../../network/address-book.js';
import { endpointOf } from '../../network/discovery.js';
import type { OwnPeer } from '../../node/cluster-node.js';
import { ManagerError } from '../../runtime/errors.js';
import { parseExactly, parseJson, toJson } from '../../runtime/json.js';
import type { Identity } from '../access.js';
import type { Mesh } from '../mesh.js';
import type { RpcServer } from '../server.js';

export interface Callee {
  clusterName: string;
  name: string;
  self: OwnPeer;
  mesh: Mesh;
  book: AddressBook;
  keepBackupFacts(facts: BackupFacts): void;
}

const phaseSchema = z.enum(['probe', 'claim', 'hold', 'release']);
const PLAIN_NAME = /^\w[\w.-]{0,252}$/;

/** `callee` throws until the volume has been read: a daemon must not vouch for a disk that it has not seen. */
export function serveDaemonService(server: RpcServer, callee: () => Callee): void {
  function serve<Request extends { caller?: Caller | undefined }, Reply>(
    method: MethodDefinition<Request, Reply>,
    handle: (request: Request, own: Callee, caller: Caller) => Promise<NoInfer<Reply>>,
  ): void {
    server.unary(method, 'daemon', async (request, identity) => {
      const own = callee();
      const caller = checkCaller(request.caller, own, identity);
      await own.self.admit({ name: caller.name, endpoint: endpointOf(caller) });
      own.mesh.heard({ name: caller.name, host: caller.host, port: caller.port });
      return handle(request, own, caller);
    });
  }

  server.unary(DAEMON.identify, 'daemon', (request, identity) => {
    const own = callee();
    const caller = checkCaller(request.caller, own, identity);
    return Promise.resolve(own.self.identify({ name: caller.name, endpoint: endpointOf(caller) }));
  });
  serve(DAEMON.lease, ({ phase, term, level, backupDaemon }, { self }, caller) =>
    self.lease({ phase: phaseSchema.parse(phase), term, level, backupDaemon, candidate: caller.name }),
  );
  serve(DAEMON.report, async ({ fence }, { self }) => ({
    json: toJson(await self.report(fence && { term: fence.term, step: Number(fence.step) })),
  }));
  serve(DAEMON.obey, ({ json }, { self }) =>
    self.obey(parseExactly(fencedOrderSchema, JSON.parse(json), 'the order')).then(() => ({})),
  );
  serve(DAEMON.fetchRecord, async ({ have }, { self, book }) => {
    const record = await self.fetchRecord(have);
    return { json: record ? encodeRecord(record) : '', sightings: book.sightings() };
  });
  serve(DAEMON.keepRecord, ({ json }, { self }) =>
    self.keepRecord(parseRecord(json, 'the record')).then(() => ({})),
  );
  serve(DAEMON.keepBackupFacts, ({ json }, own) => {
    own.keepBackupFacts(parseJson(backupFactsSchema, json, 'the facts of the backups'));
    return Promise.resolve({});
  });
  serve(DAEMON.ask, async ({ json }, { self }) => ({
    operationId: await self.ask(parseExactly(askSchema, JSON.parse(json), 'the request')),
  }));
  serve(DAEMON.nudge, (_request, { self }) => self.nudge().then(() => ({})));
}

function checkCaller(caller: Caller | undefined, own: Callee, { role }: Identity): Caller {
  const certified = role?.role === 'daemon' ? role.name : undefined;
  if (
    !caller ||
    !PLAIN_NAME.test(caller.name) ||
    !isIP(caller.host) ||
    caller.port < 1 ||
    caller.port > 65_535
  ) {
    throw new ManagerError('usage', 'the call does not say who and where its sender is');
  }
  if (certified !== undefined && certified !== caller.name) {
    throw new ManagerError('denied', `the certificate is ${certified}'s, not ${caller.name}'s`);
  }
  if (caller.clusterName !== own.clusterName || caller.callee !== own.name) {
    throw new ManagerError(
      'refused',
      `this address belongs to ${own.name} of the cluster ${own.clusterName}`,
    );
  }
  return caller;
}
