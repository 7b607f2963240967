import { safeName } from '../../options/address-kinds.js';
import { commaList, optional, repeated, toggle } from '../../options/option.js';
import { filePath, plainText } from '../../options/value-kinds.js';
import { invalid } from '../../runtime/errors.js';
import { BY_THE_DAEMONS, defineCommand } from '../command.js';
import { keyPrefix } from '../prefix-option.js';
import { PLAN_OPTIONS, runPlan } from '../run-plan.js';
import { SCRATCH_OPTIONS } from '../scratch-options.js';

export const LOST_OPTION = {
  lost: commaList(safeName, undefined, 'Voters whose hosts are gone for good, and are not waited for.'),
};

const CLONE_OPTIONS = {
  'from-store': optional(plainText('URL'), "Another cluster's store, which is only read."),
  'from-key': repeated(filePath('FILE'), "That cluster's backup key."),
  'from-env-file': optional(filePath('FILE'), 'KEY=VALUE lines for that store.'),
  ...SCRATCH_OPTIONS,
};

export const restore = defineCommand({
  name: 'restore',
  arguments: '[name]',
  summary: 'Take the cluster back to a backup or a moment',
  details:
    'The name is that of a backup, of data that a restore set aside, or "latest" for the last revision in the journal. The old cluster serves until the new data is staged and checked, and is then set aside.',
  options: {
    'to-time': optional(plainText('TIME'), 'Such as 2026-03-01T10:15:00Z or "10m ago".'),
    'to-revision': optional(plainText('N'), 'The last revision to keep.'),
    prefix: repeated(keyPrefix, 'Only the keys that start with this, into the running cluster.'),
    'exact-key': repeated({ ...keyPrefix, placeholder: 'KEY' }, 'Only this key, into the running cluster.'),
    'only-missing': toggle('With --prefix or --exact-key: overwrite nothing.'),
    ...CLONE_OPTIONS,
    ...LOST_OPTION,
    ...PLAN_OPTIONS,
  },
  refuses: BY_THE_DAEMONS,
  examples: [
    'restore 2026-03-01T10:15:00Z-000042',
    'restore --to-time "10m ago" --dry-run',
    'restore --to-revision 48212 --prefix /registry/pods/shop/',
    'restore latest --lost etcd-b,etcd-c',
    'restore latest --from-store s3://bucket/main',
  ],
  async run(context, options, [name]) {
    const { 'to-time': time, 'to-revision': revision, lost, prefix: prefixes } = options;
    const { 'exact-key': keys, 'only-missing': onlyMissing } = options;
    const isPartial = prefixes.length + keys.length > 0;
    if (onlyMissing && !isPartial) {
      throw invalid(
        '--only-missing needs --prefix or --exact-key',
        'without those, a restore replaces all of the data',
      );
    }
    if ([name, time, revision].filter((given) => given !== undefined).length !== 1) {
      throw invalid(
        'give exactly one of a name, "latest", --to-time and --to-revision',
        time !== undefined && name !== undefined
          ? 'put a time with spaces in quotes, as in --to-time "10m ago"'
          : 'etcd-manager-ctl backup list shows the names',
      );
    }
    if (name !== undefined && !isPartial && /\sago\s*$/i.test(name)) {
      throw invalid(`${JSON.stringify(name)} is a time, not a backup's name`, 'put --to-time before it');
    }
    const { formatTime, parseRevision, parseTime } = await import('../../cluster/moment.js');
    const { localNow } = await import('../../api/backups/target.js');
    const target = {
      name: name?.trim().replace(/^latest$/i, 'latest') ?? '',
      toTime: time === undefined ? '' : formatTime(parseTime(time, localNow())),
      toRevision: revision === undefined ? 0n : parseRevision(revision),
    };
    const source = options['from-store'];
    const idle = (['from-key', 'from-env-file', 'etcd-bin-dir', 'work-dir'] as const).find(
      (each) => options[each]?.length,
    );
    if (idle && !source) throw invalid(`--${idle} needs --from-store`, `leave --${idle} out`);
    if (source && isPartial) {
      throw invalid(
        '--from-store restores all keys, and so takes neither --prefix nor --exact-key',
        'copy the moment with `backup download` and `backup upload`, and restore the prefix from that backup',
      );
    }
    if (source) {
      const { restoreClone } = await import('../clone.js');
      return restoreClone(context, source, name ?? (target.toTime || String(target.toRevision)), options);
    }
    if (isPartial) {
      if (lost.length > 0) {
        throw invalid(
          `${keys.length > 0 ? '--exact-key' : '--prefix'} needs a running cluster, and so does not take --lost`,
          'leave one of them out',
        );
      }
      const { restorePrefix } = await import('../restore-prefix.js');
      const from = name ?? (target.toTime || String(target.toRevision));
      return restorePrefix(context, {
        target: from,
        prefixes,
        keys,
        onlyMissing,
        yes: options.yes,
        dryRun: options['dry-run'],
      });
    }
    return runPlan(context, options, 'restore', { ...target, lost, clone: undefined });
  },
});
