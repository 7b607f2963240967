import type { MethodDefinition } from '@grpc/grpc-js';
import { EtcdManagerServiceService as MANAGER } from '../generated/kops/manager.js';
import { ClusterServiceService as PEERS } from '../generated/kops/peers.js';
import type { KopsMember } from '../kops/kops-member.js';
import { explain } from '../runtime/errors.js';
import { ChangeLog } from '../runtime/log.js';
import type { RequestRouter } from '../api/request-router.js';
import type { RunningDaemon } from './running-daemon.js';

/** Every method fails until the volume has been read: a Go leader removes a member that looks blank. */
export function serveKopsServices(router: RequestRouter<RunningDaemon>): void {
  const changes = new ChangeLog(router.context.log, router.context.clock);

  function serve<Request, Reply extends object>(
    method: MethodDefinition<Request, Reply>,
    handle: (member: KopsMember, request: Request) => NoInfer<Reply | void | Promise<Reply | void>>,
  ): void {
    router.server.unary(method, 'daemon', async (request) => {
      const { kopsMember: member } = router.daemon().mixed;
      try {
        const reply = await handle(member, request);
        changes.clear(method.path);
        return (reply ?? {}) as Reply;
      } catch (error) {
        const name = method.path.split('/').at(-1);
        changes.note(method.path, 'warn', `a ${name} in kOps' protocol failed: ${explain(error)}`);
        throw error;
      }
    });
  }

  router.server.unary(PEERS.ping, 'daemon', (request, { role }) =>
    Promise.resolve(
      router.daemon().mixed.pinger.answer(request, role?.role === 'daemon' ? role.name : undefined),
    ),
  );
  serve(PEERS.leaderNotification, (member, request) => member.notified(request));
  serve(MANAGER.getInfo, (member) => member.info());
  serve(MANAGER.updateEndpoints, (member, request) => member.updateEndpoints(request));
  serve(MANAGER.joinCluster, (member, request) => member.join(request));
  serve(MANAGER.reconfigure, (member, request) => member.reconfigure(request));
  serve(MANAGER.doBackup, (member, request) => member.backUp(request));
  serve(MANAGER.doRestore, (member, request) => member.restore(request));
  serve(MANAGER.stopEtcd, (member, request) => member.stopEtcd(request));
}
