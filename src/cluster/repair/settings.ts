import { isDiskFull } from '../condition.js';
import { sameUrls } from '../membership.js';
import { reportsOf } from '../observation.js';
import type { Maintenance } from '../operations/kind.js';
import { holdForOthers, takeTurn } from '../operations/turn.js';
import { listOf, namesOf } from '../phrases.js';
import { isMajority, OUTAGE_MS } from '../quorum.js';
import { voterNames } from '../record.js';
import { tokenOf, type Report } from '../report.js';
import type { Cluster, Roster } from '../roster.js';
import { act, pass, tell, wait, type Verdict } from '../verdict.js';

/** An etcd that starts without a quorum answers nothing, so the next one waits for it only this long. */
const RETURN_MS = 15_000;

/** A member that cannot start with the new settings stays down, and so keeps the others from restarting. */
export function rollOutSettings(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const due = roster.voters.filter(({ report }) => report?.process.settingsStale);
  if (due.length === 0) return movePeerPort(cluster, roster);
  return {
    kind: 'settings',
    description: `restart ${listOf(due)} with changed settings`,
    verdict: takeTurn(cluster, roster, {
      due,
      doing: (name) => `restarting ${name}, whose settings have changed`,
      step: ({ name }, others) => tell(name, { kind: 'restart', others }),
    }),
  };
}

/** The member listens on both ports by now. Once it is listed at the new one, it restarts again without the old. */
function movePeerPort(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const { voters, memberIds } = roster;
  for (const member of voters) {
    const { name, id, healthy, report } = member;
    const peerUrls = report?.nextPeerUrls;
    if (!peerUrls || !healthy) continue;
    const via = voters.find((other) => other !== member) ?? member;
    const order = { kind: 'update-member', memberIds, id, peerUrls, onlyIfReached: true } as const;
    const place = peerUrls.join(', ');
    const step = sameUrls(member.peerUrls, peerUrls)
      ? wait(`${name} has yet to see that it is listed at ${place}`)
      : act(tell(via.name, order), `telling the members to call ${name} at ${place}`);
    return {
      kind: 'settings',
      description: `move ${name} to ${place}`,
      verdict: holdForOthers(cluster, roster, member) ?? step,
    };
  }
  return undefined;
}

/** The same settings may stop the others too, who would otherwise serve again once they can reach each other. */
function failsOnNewSettings(report: Report): boolean {
  const { process, disk } = report;
  const hasOtherCause = isDiskFull(report) || (disk.holds === 'member' && disk.damage !== undefined);
  return process.failures > 0 && !process.settingsStale && !hasOtherCause;
}

/**
 * Members that serve nobody cannot wait for their turn, since a restart may be all that they lack: etcd keeps a CA that
 * has expired until then. One that does not answer its daemon may still vote, so they go one at a time.
 */
export function restartStaleMember(cluster: Cluster): Verdict {
  const { record, roster } = cluster;
  const voters = roster ? namesOf(roster.voters) : voterNames(record);
  const holders = reportsOf(cluster).filter(
    ({ name, disk }) => voters.includes(name) && tokenOf(disk) === record.token,
  );
  if (holders.some(failsOnNewSettings)) return pass;
  const running = holders.filter(({ process }) => process.phase === 'running');
  const due = running.filter(
    ({ process, probe, jobs, notServingForMs = 0, host: { restartedForMs = Infinity } }) =>
      process.settingsStale &&
      !probe.serving &&
      !probe.denied &&
      // A daemon that has just adopted its etcd has not seen it fail for that long.
      Math.min(notServingForMs, restartedForMs) >= OUTAGE_MS &&
      !jobs.some(({ state }) => state === 'running'),
  );
  const [next] = due;
  if (!next || running.some(({ busy }) => busy)) return pass;
  const mayVote = (other: Report): boolean =>
    other.probe.serving || (due.includes(other) && !other.probe.status);
  const staying = running.filter((other) => other !== next && mayVote(other));
  if (roster && !isMajority(voters, namesOf(staying))) return pass;
  const returning = running.filter(
    ({ process, probe, host: { restartedForMs = Infinity } }) =>
      !process.settingsStale && !probe.status && restartedForMs < RETURN_MS,
  );
  if (returning.length > 0) {
    const reason = `etcd on ${listOf(due)} runs with earlier settings or CAs, and restarts after ${listOf(returning)}`;
    return roster ? pass : wait(reason);
  }
  return act(
    tell(next.name, { kind: 'restart', others: [], onlyIfDown: true }),
    `restarting ${next.name}, which does not serve and runs with earlier settings or CAs`,
  );
}
