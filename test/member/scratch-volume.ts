import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import type { Membership } from '../../src/cluster/membership.js';
import { DiskVolume } from '../../src/member/disk-volume.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { systemRandom as random } from '../../src/runtime/random.js';
import { TOKEN, urlsOf, VERSION } from '../cluster/story.js';

export const MEMBERSHIP: Membership = {
  token: TOKEN,
  etcdVersion: VERSION,
  nodes: [{ name: 'etcd-a', urls: urlsOf('etcd-a') }],
  founding: false,
  quarantined: false,
};

/** For use inside `describe`: gives a function that makes blank directories, which go after the suite. */
export function useDisks(): () => string {
  let root: string;
  before(() => (root = mkdtempSync(path.join(tmpdir(), 'disks-'))));
  after(() => rmSync(root, { recursive: true }));
  return () => mkdtempSync(path.join(root, 'disk-'));
}

/** The disk as a daemon that has just started sees it. */
export function volumeOn(baseDir: string, host = {}): DiskVolume {
  return new DiskVolume({ name: 'etcd-a', baseDir, verify: async () => {}, ...host }, { clock, random });
}

/** What etcd does when it first starts. */
export function writeLog({ layout }: DiskVolume, content = 'writes'): void {
  writeMemberFiles(layout.dataDir(TOKEN), content);
}

export function writeMemberFiles(dataDir: string, content: string): void {
  for (const file of ['member/snap/db', 'member/wal/0.wal']) {
    mkdirSync(path.dirname(path.join(dataDir, file)), { recursive: true });
    writeFileSync(path.join(dataDir, file), content);
  }
}
