import { Server, ServerCredentials } from '@grpc/grpc-js';
import { AdminServiceService, Plan } from '../../src/generated/etcdmanager/v1/admin.js';
import { ClusterStatus, StatusServiceService } from '../../src/generated/etcdmanager/v1/status.js';

export const member = (name, fields = {}) => ({
  name,
  role: 'voter',
  healthy: true,
  etcdVersion: '3.5.16',
  state: 'serving',
  dbSizeBytes: 25e6,
  canStop: true,
  ...fields,
});

/** A real gRPC server that answers with whatever the test sets. */
export class ScriptedDaemon {
  port = 0;
  requests = [];
  plan = {
    fingerprint: 'of the plan',
    summary: 'end the restore',
    steps: ['drop what was staged'],
    warnings: ['the download is lost'],
  };
  #status;
  #server;
  #watchers = new Set();

  get flags() {
    return `--endpoint 127.0.0.1:${this.port} --insecure`;
  }

  set(fields) {
    this.#status = ClusterStatus.fromPartial({
      clusterName: 'etcd',
      health: 'healthy',
      summary: 'all is well',
      leader: 'etcd-a',
      members: [member('etcd-a')],
      ...fields,
    });
    for (const call of this.#watchers) call.write(this.#status);
  }

  async start(credentials = ServerCredentials.createInsecure()) {
    this.#server = new Server();
    this.#server.addService(StatusServiceService, {
      getStatus: (_call, reply) => reply(null, this.#status),
      getHistory: (_call, reply) =>
        reply(null, {
          entries: [
            { time: '2026-03-01T10:15:00Z', leader: 'etcd-a', text: 'added etcd-b', attempts: 2, by: '' },
          ],
        }),
      watchStatus: (call) => {
        this.#watchers.add(call.on('cancelled', () => this.#watchers.delete(call)));
        call.write(this.#status);
      },
    });
    this.#server.addService(AdminServiceService, {
      setPaused: ({ request }, reply) => {
        this.requests.push(request);
        reply(null, {});
      },
      cancel: ({ request }, reply) => {
        this.requests.push(request);
        reply(null, Plan.fromPartial({ ...this.plan, operationId: request.dryRun ? '' : 'op' }));
      },
    });
    this.port = await new Promise((resolve, reject) =>
      this.#server.bindAsync(`127.0.0.1:${this.port}`, credentials, (error, port) =>
        error ? reject(error) : resolve(port),
      ),
    );
  }

  stop() {
    this.#watchers.clear();
    this.#server.forceShutdown();
  }
}
