import { readFileSync } from 'node:fs';
import path from 'node:path';
import type { TestHost } from '../../harness/host.js';
import { until } from '../../harness/until.js';
import { SLOWLY, type MixedHosts } from '../../interop/mixed-hosts.js';

/** All that differs between the two daemons in a comparison: how each is driven, and where it leaves its traces. */
export interface Contender {
  /** It repairs and fails over only after a minute's timer, and uses next to no CPU until then. */
  healsOnTimers: boolean;
  start(host: TestHost): void;
  /** The daemon and its etcd die at once. */
  powerOff(host: TestHost): Promise<void>;
  pidOf(host: TestHost, program: 'etcd-manager' | 'etcd'): number | undefined;
  log(host: TestHost): string;
  etcdLog(host: TestHost): string;
  leader(): Promise<TestHost>;
  /** What a survivor logs once another has taken the dead leader's place. */
  succession(dead: TestHost): RegExp;
  /** Resolves once the daemons have nothing left to do. */
  rest(): Promise<unknown>;
  askForBackup(): Promise<unknown>;
  askForRestore(backup: string): Promise<unknown>;
}

export function ourDaemon(mixed: MixedHosts): Contender {
  const { cluster } = mixed;
  return {
    healsOnTimers: false,
    start: (host) => mixed.start(host, 'ours'),
    powerOff: (host) => host.powerOff(),
    pidOf: (host, program) => (program === 'etcd' ? host.etcdPid() : host.daemon.pid),
    log: (host) => host.log(),
    etcdLog: ({ dataDir }) => readFileSync(path.join(dataDir, 'etcd-manager/etcd.log'), 'utf8'),
    leader: () => cluster.leader(),
    succession: (dead) => new RegExp(`following (?!${dead.name})`),
    async rest() {
      await cluster.untilHealthy();
      await cluster.until(
        'the journal',
        ({ journal }) => journal?.restorableFrom && !journal.lagRevisions,
        SLOWLY,
      );
    },
    askForBackup: () => mixed.ctl('ours', 'backup', 'create'),
    askForRestore: (backup) => mixed.ctl('ours', 'restore', backup, '--yes'),
  };
}

export function goDaemon(mixed: MixedHosts): Contender {
  // The lowest name leads. It takes a backup, and reads commands, only when it begins to.
  const [leader] = mixed.hosts;
  const restartLeader = async () => {
    await mixed.stopGo(leader);
    mixed.start(leader, 'go');
  };
  return {
    healsOnTimers: true,
    start: (host) => mixed.start(host, 'go'),
    powerOff: (host) => mixed.stopGo(host),
    pidOf: (host, program) => mixed.goDaemon(host).pidOf(program),
    log: (host) => mixed.goLog(host),
    etcdLog: (host) => readFileSync(mixed.goDaemon(host).logFile, 'utf8'),
    leader: async () => leader,
    succession: () => /I am leader with token/,
    rest() {
      const mark = mixed.goLog(leader).length;
      return until(
        'a whole cycle',
        () => mixed.goLog(leader).includes('controller loop complete', mark),
        SLOWLY,
      );
    },
    askForBackup: restartLeader,
    async askForRestore(backup) {
      await mixed.ctl('go', 'restore-backup', backup);
      await restartLeader();
    },
  };
}
