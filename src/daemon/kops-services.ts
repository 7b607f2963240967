import type { MethodDefinition } from '@grpc/grpc-js';
import { EtcdManagerServiceService as MANAGER } from '../generated/kops/manager.js';
import { ClusterServiceService as PEERS } from '../generated/kops/peers.js';
import type { Follower } from '../kops/follower.js';
import { explain } from '../runtime/errors.js';
import { ChangeLog } from '../runtime/log.js';
import type { FrontDesk } from './front-desk.js';

/** Every method fails until the volume has been read: a Go leader removes a member that looks blank. */
export function serveKopsServices(desk: FrontDesk): void {
  const changes = new ChangeLog(desk.base.log, desk.base.clock);

  function serve<Request, Reply extends object>(
    method: MethodDefinition<Request, Reply>,
    handle: (follower: Follower, request: Request) => NoInfer<Reply | void | Promise<Reply | void>>,
  ): void {
    desk.server.unary(method, 'daemon', async (request) => {
      const { follower } = desk.host().mixed;
      try {
        const reply = await handle(follower, request);
        changes.clear(method.path);
        return (reply ?? {}) as Reply;
      } catch (error) {
        const name = method.path.split('/').at(-1);
        changes.note(method.path, 'warn', `a ${name} in kOps' protocol failed: ${explain(error)}`);
        throw error;
      }
    });
  }

  desk.server.unary(PEERS.ping, 'daemon', (request, role) =>
    Promise.resolve(
      desk.host().mixed.rollCall.answer(request, role?.role === 'daemon' ? role.name : undefined),
    ),
  );
  serve(PEERS.leaderNotification, (follower, request) => follower.notified(request));
  serve(MANAGER.getInfo, (follower) => follower.info());
  serve(MANAGER.updateEndpoints, (follower, request) => follower.updateEndpoints(request));
  serve(MANAGER.joinCluster, (follower, request) => follower.join(request));
  serve(MANAGER.reconfigure, (follower, request) => follower.reconfigure(request));
  serve(MANAGER.doBackup, (follower, request) => follower.backUp(request));
  serve(MANAGER.doRestore, (follower, request) => follower.restore(request));
  serve(MANAGER.stopEtcd, (follower, request) => follower.stopEtcd(request));
}
