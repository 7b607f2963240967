import { hintOf, messageOf } from '../../runtime/errors.js';

/** Every check, in the order shown, with the fix for a failure that names none of its own. */
const CHECKS = {
  'env-file': 'give --env-file',
  tags: 'compare the tags of the volumes with --volume-tag and --volume-name-tag',
  attachment: 'start the daemon, which attaches the volume; its log says what stops it',
  device: 'look for disk errors in dmesg',
  mount: 'start the daemon, which mounts the volume; its log says what stops it',
  'free-space': 'enlarge the volume',
  'disk-sync': "run this as the daemon's user, and look for disk errors in dmesg",
  'disk-kind': 'check that lsblk is installed',
  memory: 'check that /proc is mounted',
  swap: 'check that /proc is mounted',
  load: 'check that /proc is mounted',
  certificates: 'etcd-manager-ctl certs show lists them all',
  daemon: 'start it, and read its log',
  peers: 'check that their daemons run, and that firewalls let members reach each other',
  names: 'check --dns-suffix, and that the resolver reads --hosts-file',
  clocks: 'run chrony or systemd-timesyncd on every host',
  store: 'check --backup-store, and the credentials for it',
  mirror: 'check --mirror-store, and the credentials for it',
  'backup-key': 'check --backup-key',
  binaries: 'install etcd under /opt or --etcd-bin-dir',
};

export type CheckName = keyof typeof CHECKS;

export interface CheckLine {
  check: CheckName;
  result: 'ok' | 'warning' | 'failed' | 'skipped';
  detail: string;
  /** Empty unless something is wrong. */
  fix: string;
}

/** A check throws to fail. `gives` is for the checks that depend on it. */
export interface CheckResult<T = undefined> {
  detail: string;
  /** Makes it a warning. */
  fix?: string | undefined;
  gives?: T;
}

export class Findings {
  readonly #found = new Map<CheckName, Omit<CheckLine, 'check'>>();

  async run<T>(check: CheckName, work: () => Promise<CheckResult<T>>): Promise<T | undefined> {
    try {
      const { detail, fix = '', gives } = await work();
      this.#found.set(check, { result: fix ? 'warning' : 'ok', detail, fix });
      return gives;
    } catch (error) {
      this.#found.set(check, {
        result: 'failed',
        detail: messageOf(error),
        fix: hintOf(error) ?? CHECKS[check],
      });
      return undefined;
    }
  }

  /** Says why these checks were not made, for those that were not. */
  skip(reason: string, ...checks: CheckName[]): void {
    for (const check of checks.filter((each) => !this.#found.has(each))) {
      this.#found.set(check, { result: 'skipped', detail: reason, fix: '' });
    }
  }

  list(): CheckLine[] {
    return (Object.keys(CHECKS) as CheckName[]).flatMap((check) => {
      const found = this.#found.get(check);
      return found ? [{ check, ...found }] : [];
    });
  }
}
