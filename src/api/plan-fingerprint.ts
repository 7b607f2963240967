import { createHash } from 'node:crypto';
import type { Observation } from '../cluster/observation.js';
import { voterNames } from '../cluster/record.js';
import type { Proposal } from '../cluster/verdict.js';
import { ManagerError } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';

/**
 * Safety rule 12. A fingerprint is a hash of the operation, its source, its target and the members. A plan that
 * follows the newest revision adds the one that it reached, since only an earlier one would lose more.
 */
export function fingerprintOf(
  { record }: Pick<Observation, 'record'>,
  { summary, subject, reaches }: Proposal,
): string {
  const members = record && [record.clusterUid, record.token, voterNames(record)];
  const hash = createHash('sha256').update(toJson([subject ?? summary, members]));
  return [hash.digest('hex').slice(0, 16), ...(reaches === undefined ? [] : [reaches])].join('-');
}

/** Refuses a plan that is not the one confirmed. A caller that names none has confirmed whatever the plan is. */
export function requireConfirmed(confirmed: string, fingerprint: string, { summary }: Proposal): void {
  const [hash, revision = '0'] = fingerprint.split('-');
  const [confirmedHash, confirmedRevision = '0'] = confirmed.split('-');
  if (
    !confirmed ||
    (hash === confirmedHash &&
      /^\d+$/.test(confirmedRevision) &&
      BigInt(revision) >= BigInt(confirmedRevision))
  )
    return;
  throw new ManagerError(
    'conflict',
    `nothing was changed: the plan is no longer the one that was confirmed. It is now: ${summary}`,
    {
      hint: 'run the command again, and read its plan',
    },
  );
}
