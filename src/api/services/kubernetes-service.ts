import { KubernetesServiceService as KUBERNETES } from '../../generated/etcdmanager/v1/kubernetes.js';
import type { RequestRouter } from '../request-router.js';
import type { ArchiveJobs } from './archive-jobs.js';

/** Nothing that knows Kubernetes is loaded before the first call. */
export function serveKubernetesService(router: RequestRouter, jobs: ArchiveJobs): void {
  jobs.serve(KUBERNETES.getObjects, async (request, caller) => {
    const { getObjects } = await import('../kubernetes/get-objects.js');
    await jobs.inTurn(caller, (tools) => getObjects(tools, request, caller));
  });
  jobs.serve(KUBERNETES.getObjectHistory, async (request, caller) => {
    const { objectHistory } = await import('../kubernetes/object-history.js');
    await jobs.inTurn(caller, (tools) => objectHistory(tools, request, caller));
  });
  jobs.serve(KUBERNETES.diffObjects, async (request, caller) => {
    const { diffObjects } = await import('../kubernetes/diff-objects.js');
    await jobs.inTurn(caller, (tools) => diffObjects(tools, request, caller));
  });
  jobs.serve(KUBERNETES.getUsage, async (request, caller) => {
    const { usageReport } = await import('../kubernetes/usage-report.js');
    await jobs.inTurn(caller, (tools) => usageReport(tools, request, caller));
  });
  jobs.serveWriting(KUBERNETES.undelete, async (tools, asker, request, caller) => {
    const { undelete } = await import('../kubernetes/undelete.js');
    const { runner } = router.daemon().duty;
    await undelete(tools, { ...asker, journal: () => runner.journalFacts() }, request, caller);
  });
}
