import { closest, distance } from 'fastest-levenshtein';
import { RESERVED_VARIABLES } from '../etcd/variables.js';
import { invalid } from '../runtime/errors.js';
import type { Given, OptionTable } from './option.js';
import { duration, parseValue } from './value-kinds.js';

const OWN_PREFIX = 'ETCD_MANAGER_';
/** kOps' threshold for renewal at start. Every start renews here, so it is checked and no more. */
const MIN_TIME_LEFT = 'ETCD_MANAGER_CERT_MIN_TIME_LEFT';

/** The options that variables give. */
export function optionsFromVariables(table: OptionTable, env: Record<string, string>): Map<string, Given> {
  const given = new Map<string, Given>();
  const known = [MIN_TIME_LEFT];
  for (const [name, { variable }] of Object.entries(table)) {
    if (!variable) continue;
    known.push(variable);
    if (env[variable]) given.set(name, { texts: [env[variable]], origin: variable });
  }
  if (env[MIN_TIME_LEFT]) parseValue(duration(), env[MIN_TIME_LEFT], MIN_TIME_LEFT);
  // Others share the prefix, such as those that Kubernetes sets for a service. Only a near miss is a slip.
  for (const name of Object.keys(env).filter((each) => each.startsWith(OWN_PREFIX))) {
    const nearest = closest(name, known);
    if (name !== nearest && distance(name, nearest) <= 3) {
      throw invalid(`unknown variable ${name}`, `did you mean ${nearest}?`);
    }
  }
  return given;
}

/** The `ETCD_*` variables that go on to etcd. */
export function etcdVariables(env: Record<string, string>): Record<string, string> {
  const entries = Object.entries(env).filter(
    ([name]) => name.startsWith('ETCD_') && !name.startsWith(OWN_PREFIX),
  );
  const [name] = entries.find(([each, value]) => value !== '' && RESERVED_VARIABLES.includes(each)) ?? [];
  if (name) {
    throw invalid(
      `the variable ${name} is set, but etcd-manager decides that setting itself`,
      'remove it from the environment and from --env-file',
    );
  }
  return Object.fromEntries(entries);
}
