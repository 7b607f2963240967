import path from 'node:path';
import { type ClusterStatus, StatusServiceService } from '../../generated/etcdmanager/v1/status.js';
import { operatorCredentials } from '../../pki/operator-credentials.js';
import { ANY_DAEMON_NAME } from '../../pki/roles.js';
import { DaemonChannel } from '../../api/channel.js';
import { sleep, systemClock } from '../../runtime/clock.js';
import { RELEASE } from '../../runtime/release.js';
import { readCommandLine, readValues } from '../../options/option.js';
import { hanging } from '../../options/terminal-text.js';
import { keepDaemon } from './daemons.js';
import { DEV_OPTIONS, devHelp } from './dev-options.js';
import { instructions, suggestions } from './instructions.js';
import { daemonArguments, type DevCluster, HOST, membersOf, pathsOf } from './layout.js';
import { prepare } from './prepare.js';

const RECONNECT_MS = 100;
/** A state that passes sooner is not worth a line. */
const SETTLE_MS = 1500;

export interface DevProcess {
  /** The real path of this program's entry point. */
  program: string;
  env: NodeJS.ProcessEnv;
  stdout: NodeJS.WritableStream;
  stderr: NodeJS.WritableStream & { columns?: number };
  stopAsked: Promise<unknown>;
}

/** `etcd-manager dev`. Returns once every daemon and every etcd has stopped. */
export async function runDev(
  args: string[],
  { program, env, stdout, stderr, stopAsked }: DevProcess,
): Promise<void> {
  const commandLine = readCommandLine(DEV_OPTIONS, args);
  if (commandLine.wants !== 'run')
    return void stdout.write(commandLine.wants === 'help' ? devHelp() : `${RELEASE}\n`);
  const say = (text: string): void => void stderr.write(`${hanging('', text, stderr.columns || Infinity)}\n`);
  const stopping = new AbortController();
  const { signal } = stopping;
  void stopAsked.then(() => {
    say('stopping');
    stopping.abort();
  });

  const options = readValues(DEV_OPTIONS, commandLine.given);
  commandLine.notes.forEach(say);
  const { cluster, etcd } = await prepare(options, env);
  const members = membersOf(cluster);
  say(`starting ${members.map(({ name }) => name).join(', ')} with etcd ${etcd.version}`);
  say(`the data and the logs are in ${cluster.dir}; Ctrl-C stops everything`);

  const narrate = async (): Promise<void> => {
    let [said, latest, ready] = ['', '', false];
    let cancelSaying = (): void => {};
    for await (const { health, summary, waitingFor, members: seen } of watchCluster(cluster, signal)) {
      const text = `${health}: ${summary}${waitingFor && waitingFor !== summary ? `; ${waitingFor}` : ''}`;
      if (text !== latest) {
        cancelSaying();
        cancelSaying = systemClock.after(SETTLE_MS, () => {
          if (!signal.aborted && text !== said) say(text);
          said = text;
        });
      }
      latest = text;
      if (ready || health !== 'healthy' || !seen.some(({ healthy }) => healthy)) continue;
      ready = true;
      said = text;
      stdout.write(instructions(cluster, etcd, path.join(path.dirname(program), 'etcd-manager-ctl.js')));
      suggestions(cluster).forEach(say);
    }
  };
  const daemons = members.map((member) => {
    const args = daemonArguments(cluster, member, { etcdBinDir: etcd.binDir, config: options.config });
    return keepDaemon(member, { program, env, args }, { signal, say });
  });
  const results = await Promise.allSettled(
    [...daemons, narrate()].map((work) => work.finally(() => stopping.abort())),
  );
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  say(`stopped; the data is kept in ${cluster.dir}`);
}

/** The status from whichever daemon answers. */
async function* watchCluster(cluster: DevCluster, signal: AbortSignal): AsyncGenerator<ClusterStatus> {
  const tls = { ...(await operatorCredentials(pathsOf(cluster).pki)), serverName: ANY_DAEMON_NAME };
  while (!signal.aborted) {
    for (const { ports } of membersOf(cluster)) {
      const channel = new DaemonChannel({ endpoint: `${HOST}:${ports.grpc}`, tls });
      try {
        yield* channel.stream(StatusServiceService.watchStatus, { local: false }, { signal });
      } catch {
        // It is starting or has ended, which `keepDaemon` reports.
        await sleep(systemClock, RECONNECT_MS, signal);
      } finally {
        channel.close();
      }
    }
  }
}
