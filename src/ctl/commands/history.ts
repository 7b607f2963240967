import type { HistoryEntry } from '../../generated/etcdmanager/v1/status.js';
import type { ObjectStore } from '../../store/object-store.js';
import { defineCommand } from '../command.js';
import { table } from '../output/layout.js';

export const history = defineCommand({
  name: 'history',
  summary: 'Show what leaders did, when and why',
  details: 'It asks a daemon, or reads the store if none answers.',
  examples: ['history', 'history --backup-store s3://bucket/main'],
  async run(context) {
    const entries = await context.daemonOrStore((daemon) => daemon.history(), fromStore);
    context.output.report({ entries }, (safe, style) =>
      table(['TIME (UTC)', 'LEADER', 'WHAT AND WHY'], safe.entries.map(row), style),
    );
    if (entries.length === 0) context.output.note('there is no history: no cluster has been formed');
  },
});

async function fromStore(store: ObjectStore): Promise<HistoryEntry[]> {
  const stored = await (await import('../../store/record-object.js')).readRecord(store);
  return (stored?.record.history ?? []).map(({ atMs, by = '', ...entry }) => ({
    by,
    time: new Date(atMs).toISOString(),
    ...entry,
  }));
}

function row({ time, leader, text, attempts, by }: HistoryEntry): string[] {
  return [
    time.slice(0, 19).replace('T', ' '),
    leader,
    `${text}${by && ` (by ${by})`}${attempts > 1 ? ` (${attempts} attempts)` : ''}`,
  ];
}
