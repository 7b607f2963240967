import type { Maintenance } from '../operations/kind.js';
import { listOf } from '../phrases.js';
import type { Cluster, Roster } from '../roster.js';
import { takeTurn } from '../operations/turn.js';
import { tell } from '../verdict.js';

/** A member that cannot start with the new settings stays down, and so keeps the others from restarting. */
export function rollOutSettings(cluster: Cluster, roster: Roster): Maintenance | undefined {
  const due = roster.voters.filter(({ report }) => report?.process.settingsStale);
  if (due.length === 0) return undefined;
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
