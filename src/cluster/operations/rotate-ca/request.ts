import { formatDuration } from '../../../runtime/duration.js';
import { reportsOf, type Observation } from '../../observation.js';
import { listOf, namesOf } from '../../phrases.js';
import { keep, newEntry } from '../actions.js';
import type { OperationKind } from '../kind.js';
import { requireReady, refusal } from '../refusals.js';
import { outageOf } from '../turn.js';
import type { Roster } from '../../roster.js';
import { tellAll, type Proposal } from '../../verdict.js';
import { rotationIn, rotationSchema, type Rotation } from './state.js';
import { bringTo, oldClientsOf, rotateAuthorities, silentOf } from './steps.js';

const FINISH = 'run `etcd-manager-ctl certs rotate-ca --finish`';

const PHASES = {
  make: 'preparing',
  trust: 'trusting',
  hold: 'holding',
  reissue: 'reissuing',
  drop: 'dropping',
  abandon: 'cancelling',
};

export const ROTATE_CA: OperationKind<
  Rotation,
  { names: string[]; validityMs: number } | { force: boolean }
> = {
  kind: 'rotate-ca',
  schema: rotationSchema,
  scope: 'upkeep',
  excludes: ['cluster'],
  propose: (cluster, request) =>
    'force' in request ? proposeFinish(cluster, request) : proposeRotation(cluster, request),
  maintenance: [rotateAuthorities],
  progress: ({ stage, names }) => ({
    phase: PHASES[stage],
    description: `replacing ${listOf(names)}`,
    cancellable: stage === 'make' || stage === 'trust',
    // The hold for its clients may last for days.
    isHidden: stage === 'hold',
  }),
  cancel: cancelRotation,
};

/** Nothing restarts, so it needs neither a quorum nor a turn. */
export function proposeRenewal(cluster: Observation): Proposal {
  const issuers = reportsOf(cluster).filter(({ host }) => host.authorities?.length);
  if (issuers.length === 0) throw refusal('the daemons run without TLS', 'there is no certificate to renew');
  if (!cluster.record)
    throw refusal('there is no cluster yet', 'a daemon issues new certificates whenever it starts');
  return {
    summary: `renew the certificates of ${listOf(issuers)}`,
    steps: issuers.map(
      ({ name }) => `${name} reads the CAs again and reissues its certificates, with no restart`,
    ),
    warnings: silentOf(cluster).map(
      (name) => `${name} does not answer; it renews its own when its daemon starts`,
    ),
    action: tellAll(namesOf(issuers), { kind: 'renew-certificates' }),
  };
}

export function proposeRotation(
  observation: Observation,
  wanted: { names: string[]; validityMs: number },
): Proposal {
  const { cluster, roster } = requireReady(observation);
  const running = rotationIn(cluster.record);
  if (running?.stage === 'hold')
    throw refusal(
      'a CA rotation waits for its clients',
      `${FINISH} once they are ready, or \`etcd-manager-ctl cancel\``,
    );
  if (running) throw refusal('a CA rotation is under way', '`etcd-manager-ctl status --watch` follows it');
  const maker = roster.witness;
  const inUse = (maker.host.authorities ?? []).map(({ name }) => name);
  const unused = wanted.names.filter((name) => !inUse.includes(name));
  if (unused.length > 0)
    throw refusal(`the daemons do not use ${listOf(unused)}`, `they use ${listOf(inUse)}`);
  const names = inUse.filter((name) => wanted.names.length === 0 || wanted.names.includes(name));
  const { freshToken: id } = cluster;
  const { validityMs } = wanted;
  const rotation: Rotation = {
    ...newEntry(cluster, 'rotate-ca'),
    rotationId: id,
    stage: 'make',
    names,
    validityMs,
    maker: maker.name,
    successors: [],
  };
  return {
    summary: `start replacing ${listOf(names)}`,
    steps: [
      'take a backup',
      `make new CAs that last for ${formatDuration(validityMs)}, and write them to --pki-dir on every host`,
      ...restartsOf(roster, names, 'trust both'),
      `stop, so that clients can get new certificates; then ${FINISH}`,
    ],
    warnings: [
      ...outagesOf(roster, names),
      ...silentOf(cluster).map((name) =>
        roster.voters.some((voter) => voter.name === name)
          ? `it has to wait for ${name}, which does not answer`
          : `${name} does not answer, and is shut out unless it is back before the finish`,
      ),
    ],
    action: keep(rotation),
    operationId: id,
  };
}

export function proposeFinish(observation: Observation, { force }: { force: boolean }): Proposal {
  const { cluster, roster } = requireReady(observation);
  const rotation = rotationIn(cluster.record);
  if (!rotation) throw refusal('no CA rotation has been started', 'run it without --finish first');
  if (rotation.stage !== 'hold')
    throw refusal('the CA rotation is not ready to finish', '`etcd-manager-ctl status --watch` follows it');
  const unready = bringTo('trust', cluster, roster, rotation);
  if (unready && unready.kind !== 'pass')
    throw refusal(
      `not every member is known to trust the new CAs: ${unready.reason}`,
      'ask again when that is over',
    );
  const old = oldClientsOf(cluster);
  if (old.length > 0 && !force)
    throw refusal(
      `${listOf(old)} would stop working`,
      'replace each with `etcd-manager-ctl certs issue`, or add --force',
    );
  const { freshToken: id, nowMs: startedMs } = cluster;
  return {
    summary: `finish replacing ${listOf(rotation.names)}`,
    steps: [
      'reissue every certificate of the daemons and etcd from the new CAs',
      'drop the old CAs from --pki-dir on every host',
      ...restartsOf(roster, rotation.names, 'trust only the new'),
    ],
    warnings: [
      'a client that still has an old certificate, or trusts only an old CA, is shut out; this cannot be cancelled',
      ...outagesOf(roster, rotation.names),
      ...silentOf(cluster).map(
        (name) => `${name} does not answer, and will need the new CAs' files copied to it`,
      ),
    ],
    action: keep(rotation, { id, startedMs, stage: 'reissue' }),
    operationId: id,
  };
}

function cancelRotation({ freshToken }: Observation, rotation: Rotation): Proposal {
  if (rotation.stage === 'reissue' || rotation.stage === 'drop')
    throw refusal('certificates from the new CAs are in use', 'the rotation can no longer be cancelled');
  // The first request's outcome has been given already.
  const id = rotation.stage === 'hold' ? freshToken : rotation.id;
  return {
    summary: 'cancel the CA rotation',
    steps: ['remove the new CAs from every host', 'restart each etcd that trusts them, one at a time'],
    warnings: ['a client that has been given a certificate from a new CA is shut out'],
    action: keep(rotation, { id, stage: 'abandon' }),
    operationId: id,
  };
}

/** The daemons' own CA changes without a restart. */
function concernsEtcd(names: string[]): boolean {
  return names.some((name) => name !== 'etcd-manager-ca');
}

function restartsOf(roster: Roster, names: string[], purpose: string): string[] {
  return concernsEtcd(names)
    ? [`restart etcd on ${listOf(roster.voters)}, one at a time, to ${purpose}`]
    : [];
}

function outagesOf(roster: Roster, names: string[]): string[] {
  const outage = concernsEtcd(names) && outageOf(roster);
  return outage ? [`etcd restarts; ${outage}`] : [];
}
