import { formatTime } from '../../cluster/moment.js';
import type {
  GetUsageReply,
  GetUsageRequest,
  UsageLists,
  UsageReport,
  UsageRow,
} from '../../generated/etcdmanager/v1/kubernetes.js';
import { lastManager } from '../../kubernetes/field-manager.js';
import type { Objects } from '../../kubernetes/objects.js';
import { Registry } from '../../kubernetes/registry.js';
import { describePlace } from '../../kubernetes/resources.js';
import { metadataOf } from '../../kubernetes/stored-value.js';
import { storedUsage, Usage, type Share } from '../../kubernetes/usage.js';
import { hasCode } from '../../runtime/errors.js';
import { parsePeriod, searchJournal } from '../backups/journal-search.js';
import type { BackupTools } from '../backups/open-target.js';
import type { Requester } from '../backups/replies.js';
import { withObjects } from './open-objects.js';

const USUAL_LIMIT = 10;
const LARGEST_LIMIT = 1000;
const USUAL_PERIOD_MS = 3_600_000;

export async function usageReport(
  tools: BackupTools,
  request: GetUsageRequest,
  caller: Requester<GetUsageReply>,
): Promise<void> {
  const { target, namespace, since } = request;
  const { signal } = caller;
  const { sinceMs } = parsePeriod({ since });
  const limit = Math.min(request.limit || USUAL_LIMIT, LARGEST_LIMIT);
  const registry = new Registry(request.etcdPrefix);
  await withObjects(tools, { target, registry }, caller, async (objects, opened) => {
    const { resolved: at, timeMs, client } = opened;
    caller.step('reading objects');
    const stored = await listsOf(await storedUsage(opened, registry, { namespace, signal }), objects, limit);
    const usage: UsageReport = { at, stored, written: undefined, writtenFrom: '', writtenTo: '', gaps: [] };
    if (at.target === 'live') {
      const { dbSizeBytes, dbInUseBytes } = await client.status({ signal });
      Object.assign(usage, { databaseBytes: dbSizeBytes, inUseBytes: dbInUseBytes });
    }

    const written = new Usage(registry, 'count', namespace);
    const period = { sinceMs: since ? sinceMs : timeMs - USUAL_PERIOD_MS, untilMs: timeMs };
    let [firstMs, lastMs] = [Infinity, 0];
    try {
      for await (const changes of searchJournal(tools.store, period, usage.gaps, caller)) {
        for (const { receivedMs, events } of changes) {
          [firstMs, lastMs] = [Math.min(firstMs, receivedMs), Math.max(lastMs, receivedMs)];
          for (const { key, value } of events) written.add(key, value);
        }
      }
    } catch (error) {
      if (!hasCode(error, 'not-found')) throw error;
    }
    if (written.total.count > 0) {
      usage.written = await listsOf(written, objects, limit);
      [usage.writtenFrom, usage.writtenTo] = [formatTime(firstMs), formatTime(lastMs)];
    }
    await caller.send({ usage });
  });
}

async function listsOf(usage: Usage, objects: Objects, limit: number): Promise<UsageLists> {
  const rowOf = (share: Share): UsageRow => ({ ...share, manager: '' });
  const largest: UsageRow[] = [];
  for (const share of usage.objects.largest(limit)) {
    const place = objects.registry.placeOf(share.name);
    const found = place && (await objects.get(place));
    const manager = found ? lastManager(metadataOf(found.value)) : '';
    largest.push({ ...share, name: place ? describePlace(place) : share.name, manager });
  }
  return {
    ...usage.total,
    resources: usage.resources.largest(limit).map(rowOf),
    namespaces: usage.namespaces.largest(limit).map(rowOf),
    objects: largest,
  };
}
