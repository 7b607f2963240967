import type { Observation } from '../../observation.js';
import { listOf } from '../../phrases.js';
import type { RecordContent } from '../../record.js';
import type { Report } from '../../report.js';
import { act, wait, type Verdict } from '../../verdict.js';
import { keep, newEntry } from '../actions.js';
import type { Import } from './state.js';

/** In place of an empty cluster, if any daemon has `--import-from`. The record is the one that would have formed it. */
export function importInstead(
  cluster: Observation,
  reports: Report[],
  record: RecordContent,
): Verdict | undefined {
  const offering = reports.filter(({ host }) => host.importOffer);
  if (offering.length === 0) return undefined;
  const without = reports.filter(({ host }) => !host.importOffer);
  if (without.length > 0)
    return wait(
      `${listOf(offering)} has --import-from, and ${listOf(without)} has not`,
      'give every daemon the same flags',
    );
  const legacy = offering.map(({ host }) => host.importOffer?.legacy).find(Boolean);
  if (!legacy) {
    const problem = offering.map(({ host }) => host.importOffer?.problem).find(Boolean);
    return problem
      ? wait(
          `the cluster must start as a copy of --import-from, but ${problem}`,
          'fix that; the daemons form no empty cluster while they have the flag',
        )
      : wait('looking at the cluster that --import-from names');
  }

  const { etcdVersion } = record.spec;
  const state: Import = {
    ...newEntry(cluster, 'import'),
    legacy,
    prefix: '',
    etcdVersion,
    raise: false,
    unattended: true,
    phase: 'loading',
  };
  return act(
    { record, ...keep(state) },
    `importing ${legacy.urls.join(',')}, etcd ${legacy.version}: every disk is blank and the store shows no earlier cluster`,
  );
}
