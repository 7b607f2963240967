import type { Chance } from './chance.js';
import { ARCHIVE_FAULTS, FAULTS } from './faults.js';
import { MISTAKES } from './mistakes.js';
import { ARCHIVE_REQUESTS, REQUESTS } from './requests.js';
import type { Setting } from './setting.js';

/** What a seed will do to its cluster, as far as that is known before it runs. */
export interface Plot {
  /** A few kinds of fault, met several times, go deeper than all kinds met once. */
  faults: string[];
  /** The request or the fault that starts the first round. */
  opening: string;
}

export function choosePlot(chance: Chance, setting: Setting): Plot {
  const faults = chance.shuffled(Object.keys(FAULTS)).slice(0, chance.between(2, 6));
  if (chance.odds(setting.archives ? 0.4 : 0.15)) faults.push(chance.pick(Object.keys(MISTAKES)));
  if (setting.hashIntervalMs) faults.push('its data silently diverges');
  if (setting.archives) faults.push('hours or days pass', chance.pick(Object.keys(ARCHIVE_FAULTS)));
  return { faults, opening: chooseOpening(chance, setting, faults) };
}

export function chooseOpening(chance: Chance, setting: Setting, faults: string[]): string {
  if (setting.archives && chance.odds(0.5)) return chance.pick(Object.keys(ARCHIVE_REQUESTS));
  if (chance.odds(0.7)) return chance.pick(Object.keys(REQUESTS));
  return chance.odds(0.5) ? 'the disk is replaced by a blank one' : chance.pick(faults);
}
