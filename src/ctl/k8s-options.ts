import { defaulted, optional, toggle, type Option } from '../options/option.js';
import { oneOf, plainText } from '../options/value-kinds.js';
import { invalid } from '../runtime/errors.js';
import { SCRATCH_OPTIONS } from './scratch-options.js';

export const ETCD_PREFIX_OPTION = {
  'etcd-prefix': defaulted(plainText('PATH'), '/registry', "kube-apiserver's --etcd-prefix."),
};

/** Every `k8s` command that only reads takes these. */
export const READING_OPTIONS = { ...ETCD_PREFIX_OPTION, ...SCRATCH_OPTIONS };

export const AT_OPTION = {
  at: optional(
    plainText('TARGET'),
    'A backup, a time, a revision, latest or live. Default: live, or latest without a daemon.',
  ),
};

export const SELECTOR_OPTION = {
  selector: optional(plainText('SELECTOR'), 'Only objects with these labels, such as app=web.'),
};

export const SECRETS_OPTION = { 'show-secrets': toggle("Show Secrets' values and annotations.") };

export function namespaceOptions(byDefault: string): {
  namespace: Option<string | undefined>;
  'all-namespaces': Option<boolean>;
} {
  return {
    namespace: optional(plainText('NAME'), `Default: ${byDefault}.`),
    'all-namespaces': toggle('Every namespace.'),
  };
}

/** In place of the global `--output`, for a command that has more formats. */
export function outputOption<const T extends string>(...more: T[]): Option<T | 'text' | 'json' | undefined> {
  return optional(oneOf<T | 'text' | 'json'>('text', 'json', ...more), 'How to print the result.');
}

/** Empty for every namespace. */
export function namespaceOf(
  options: { namespace: string | undefined; 'all-namespaces'?: boolean },
  byDefault: string,
): string {
  if (!options['all-namespaces']) return options.namespace ?? byDefault;
  if (options.namespace === undefined) return '';
  throw invalid('-n cannot go with -A', 'leave one of them out');
}

/** Takes `deployment web` and `deployment/web` alike. */
export function resourceAndName([first = '', second]: string[]): { resource: string; name: string } {
  const [resource = '', ...names] = [...first.split('/'), ...(second === undefined ? [] : [second])].map(
    (word) => word.trim(),
  );
  if (names.length < 2 && !names.includes('')) return { resource, name: names[0] ?? '' };
  throw invalid(
    'give one resource and at most one name',
    'write deployment web or deployment/web, and the namespace after -n',
  );
}

/** Spelt so that it means the same on the daemon's host. Empty for none. */
export async function targetOf(typed: string | undefined): Promise<string> {
  const { parseTarget, targetText } = await import('../api/backups/target.js');
  return typed === undefined ? '' : targetText(parseTarget(typed));
}
