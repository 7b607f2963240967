import { conditionsOf } from '../../condition.js';
import { reportOf, reportsOf, type Observation } from '../../observation.js';
import { listOf, namesOf } from '../../phrases.js';
import type { Report } from '../../report.js';
import { rollOutSettings } from '../../repair/settings.js';
import { unhealthyVoters, type Cluster, type Roster } from '../../roster.js';
import { act, both, tellAll, wait, type Verdict } from '../../verdict.js';
import type { AuthorityFacts } from '../../upkeep-facts.js';
import { announce, end, keep } from '../actions.js';
import type { Maintenance } from '../kind.js';
import { backUpFirst } from '../safety-backup.js';
import { rotationIn, type Rotation, type RotationStep, type Successor } from './state.js';

type Step = 'trust' | 'reissue' | 'drop';

const DOING: Record<Step, string> = {
  trust: 'trust the new CAs beside the old',
  reissue: 'reissue every certificate from the new CAs',
  drop: 'drop the old CAs',
};

/**
 * Replaces CAs. No certificate is issued from a new CA until every etcd has restarted to trust it, and no
 * old CA is dropped until every voter has reissued. Clients are the operator's, so it holds for them between.
 */
export function rotateAuthorities(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const rotation = rotationIn(cluster.record);
  return (
    rotation && {
      kind: 'rotate-ca',
      description: `replace ${listOf(rotation.names)}`,
      verdict: nextStep(cluster, roster, rotation),
      // The hold may last for days, and must not hide what else the leader waits for.
      operationId: rotation.stage === 'hold' ? undefined : rotation.id,
    }
  );
}

function nextStep(cluster: Cluster, roster: Roster, rotation: Rotation): Verdict {
  const names = listOf(rotation.names);
  switch (rotation.stage) {
    case 'make':
      return backUpFirst(cluster, rotation, 'CA rotation') ?? makeSuccessors(cluster, rotation);
    case 'trust': {
      const message = `every member trusts the new ${names} beside the old`;
      const done = announce(cluster, rotation, {
        result: 'done',
        message,
        advice: adviceForClients(cluster),
      });
      return (
        bringTo('trust', cluster, roster, rotation) ??
        act(both(keep(rotation, { stage: 'hold' }), done), message)
      );
    }
    case 'hold':
      return (
        bringTo('trust', cluster, roster, rotation) ??
        wait('the CA rotation waits for its clients to be ready', ...adviceForClients(cluster))
      );
    case 'reissue':
      return (
        bringTo('reissue', cluster, roster, rotation) ??
        act(keep(rotation, { stage: 'drop' }), 'every certificate is from the new CAs')
      );
    case 'drop': {
      const message = `the old ${names} ${rotation.names.length > 1 ? 'are' : 'is'} no longer trusted`;
      const places = listOf([...silentOf(cluster), 'wherever new hosts get them']);
      const advice = [`copy the CAs' files from a member's --pki-dir to ${places}`];
      return (
        bringTo('drop', cluster, roster, rotation) ??
        end(cluster, rotation, { result: 'done', message, advice })
      );
    }
    case 'abandon':
      return (
        abandon(cluster, roster, rotation) ??
        end(cluster, rotation, { result: 'cancelled', message: 'the CA rotation was cancelled' })
      );
  }
}

function makeSuccessors(cluster: Cluster, rotation: Rotation): Verdict {
  const { rotationId, maker, names, validityMs } = rotation;

  const report = reportOf(cluster, maker);
  if (!report)
    return wait(
      `${maker} must make the new CAs, and does not answer`,
      'start it, or run `etcd-manager-ctl cancel`',
    );
  const successors = (report.host.authorities ?? []).flatMap(({ name, next }) =>
    next?.rotationId === rotationId ? { name, fingerprint: next.fingerprint } : [],
  );
  if (successors.length < names.length)
    return order([report], rotation, { step: 'make', names, validityMs }, 'make the new CAs');
  return act(keep(rotation, { stage: 'trust', successors }), `${maker} has made the new CAs`);
}

/** Undefined once every daemon that answers has taken the step, and every voter's etcd runs with it. */
export function bringTo(
  step: Step,
  cluster: Cluster,
  roster: Roster,
  rotation: Rotation,
): Verdict | undefined {
  const { successors } = rotation;
  const behind = reportsOf(cluster).filter((report) => !hasTaken(step, report, successors));
  if (behind.length === 0) return settleVoters(cluster, roster);
  const holder = reportsOf(cluster).find((report) =>
    successors.every((successor) => holds(factsOf(report, successor), successor)),
  );
  if (!holder)
    return wait(
      'no daemon that answers has the new CAs',
      `start ${rotation.maker}, or run \`etcd-manager-ctl cancel\``,
    );
  return order(behind, rotation, { step, successors, from: holder.name }, DOING[step]);
}

function abandon(cluster: Cluster, roster: Roster, rotation: Rotation): Verdict | undefined {
  const behind = reportsOf(cluster).filter(({ host }) =>
    host.authorities?.some(({ next }) => next?.rotationId === rotation.rotationId),
  );
  if (behind.length > 0) return order(behind, rotation, { step: 'abandon' }, 'forget the new CAs');
  return rotation.successors.length > 0 ? settleVoters(cluster, roster) : undefined;
}

/** etcd reads the CAs that it trusts only as it starts. */
function settleVoters(cluster: Cluster, roster: Roster): Verdict | undefined {
  const restart = rollOutSettings(cluster, roster);
  if (restart) return restart.verdict;
  const missing = unhealthyVoters(roster);
  if (missing.length === 0) return undefined;
  return wait(`the CA rotation needs every voter; ${conditionsOf(cluster.daemons, missing)}`);
}

function order(reports: Report[], { rotationId }: Rotation, change: RotationStep, doing: string): Verdict {
  const action = tellAll(namesOf(reports), { kind: 'rotate-ca', rotationId, change });
  return act(action, `having ${listOf(reports)} ${doing}`);
}

function hasTaken(step: Step, report: Report, successors: Successor[]): boolean {
  return successors.every((successor) => {
    const facts = factsOf(report, successor);
    if (!facts) return true;
    if (step === 'trust') return holds(facts, successor) && facts.trusted.includes(successor.fingerprint);
    return facts.signer === successor.fingerprint && (step === 'reissue' || facts.trusted.length === 1);
  });
}

function factsOf({ host }: Report, successor: Successor): AuthorityFacts | undefined {
  return host.authorities?.find(({ name }) => name === successor.name);
}

function holds(facts: AuthorityFacts | undefined, { fingerprint }: Successor): boolean {
  return facts?.signer === fingerprint || facts?.next?.fingerprint === fingerprint;
}

export function silentOf({ daemons }: Observation): string[] {
  return daemons.filter(({ report }) => !report).map(({ name }) => name);
}

/** The watched client certificates that would stop working, each as `path on host`. */
export function oldClientsOf(cluster: Observation): string[] {
  return reportsOf(cluster).flatMap(({ name, host }) =>
    (host.authorities ?? []).flatMap(({ oldClients }) => oldClients.map((path) => `${path} on ${name}`)),
  );
}

function adviceForClients(cluster: Observation): string[] {
  const old = oldClientsOf(cluster);
  return [
    "give every client a new certificate and CA file: `etcd-manager-ctl certs issue` on a member's host writes both",
    ...(old.length > 0 ? [`still from an old CA: ${listOf(old)}`] : []),
    'then run `etcd-manager-ctl certs rotate-ca --finish`; until then, old certificates work too',
  ];
}
