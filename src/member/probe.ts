import type { Probe } from '../cluster/report.js';
import { REFUSED_BY_AUTH } from '../etcd/calls.js';
import { messageOf } from '../runtime/errors.js';
import type { LocalEtcd } from './local-etcd.js';

const CALL = { timeoutMs: 800 };

/** Asks the local etcd how it is. Only a linearizable read shows that it has a quorum. */
export async function probeEtcd(etcd: Pick<LocalEtcd, 'client' | 'state'>): Promise<Probe> {
  const client = etcd.client();
  const probe: Probe = { serving: false };
  if (!client || etcd.state().phase !== 'running') return probe;
  try {
    const status = await client.status(CALL);
    probe.status = status;
    if (status.isLearner) return probe;
    const revision = await client
      .linearizableRevision(CALL)
      .catch((error: unknown) => void (probe.error = messageOf(error)));
    // Read after the proof of quorum, the list holds every change that was committed before it.
    probe.members = await client.members(CALL);
    probe.serving = revision !== undefined;
    status.revision = revision ?? status.revision;
    if (probe.serving && status.version.startsWith('3.3.')) status.alarms = await client.alarms(CALL);
  } catch (error) {
    probe.error = messageOf(error);
  }
  if (REFUSED_BY_AUTH.test(probe.error ?? '')) probe.denied = true;
  return probe;
}
