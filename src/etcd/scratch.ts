import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, mkdtemp, realpath, rm } from 'node:fs/promises';
import path from 'node:path';
import { minorOf } from '../cluster/spec.js';
import { sleep, systemClock } from '../runtime/clock.js';
import { hasCode, ManagerError, messageOf } from '../runtime/errors.js';
import type { Binaries } from './binaries.js';
import { EtcdClient } from './client.js';
import { lastError } from './last-error.js';
import type { EtcdTuning } from './launch.js';
import { findEtcds, identify, sameDirectory, SCRATCH_MARK, terminate } from './processes.js';
import { prepareRootSocket, rootSocketEndpoint } from './root-socket.js';
import {
  identityArgs,
  quotaBytesOf,
  ROOT_SOCKET,
  rootSocketVariables,
  versionVariables,
} from './settings.js';
import { allowedVariables, withCurrentNames } from './variables.js';

export interface ScratchOptions {
  binaries: Binaries;
  version: string;
  /** Empty, restored as a single member, or (with `forceNewCluster`) a copy of any member's. */
  dataDir: string;
  tuning: EtcdTuning;
  name?: string | undefined;
  forceNewCluster?: boolean | undefined;
  /** Applied after everything else. */
  variables?: Record<string, string> | undefined;
  /** Gives up the start. Once started, only `stop` ends it. */
  signal?: AbortSignal | undefined;
}

export interface ScratchEtcd {
  client: EtcdClient;
  url: string;
  /** The path of its Raft socket, which takes a replay's proposals. */
  peerSocket: string;
  /** Closes the client and ends etcd. The data directory stays. */
  stop(): Promise<void>;
}

/** etcd takes a socket's name in the form host:port, and makes it in its working directory. */
const PEER_SOCKET = 'localhost:2';
const PEER_URL = `unix://${PEER_SOCKET}`;
/** Settings that would open a port, shut its client out, drop history, call the peers or hide the log. */
const NOT_FOR_SCRATCH =
  /COMPACTION_(MODE|RETENTION)|LISTEN|METRICS|TRACING|CORRUPT|FEATURE_GATES|_FILE$|_TLS|CIPHER|CERT|_LOG/;
const START_LIMIT_MS = 10 * 60_000;
const STOP_GRACE_MS = 30_000;
const POLL_MS = 20;
const KEPT_OUTPUT = 64 * 1024;

/**
 * Starts a single member that only this user can reach, and resolves once it serves linearizable reads. Its client is
 * etcd's root user, so data with auth on is used as it is.
 */
export async function startScratchEtcd(options: ScratchOptions): Promise<ScratchEtcd> {
  const { binaries, version, name = 'scratch', signal } = options;
  const dataDir = path.resolve(options.dataDir);
  const program = await binaries.find(version);
  const env = scratchVariables(options, name, minorOf(await binaries.actualVersion(version)));
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  const socketDir = await mkdtemp(`${dataDir}.sockets-`);
  await prepareRootSocket(socketDir);
  const child = spawn(program, identityArgs(name, dataDir), {
    cwd: socketDir,
    env: { ...env, [SCRATCH_MARK]: socketDir },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const id = child.pid === undefined ? undefined : identify(child.pid);
  let output = '';
  let ending: string | undefined;
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => (output = (output + text).slice(-KEPT_OUTPUT)));
  }
  const closed = once(child, 'close').then(
    () => (ending = lastError(output) ?? `it ended with ${child.signalCode ?? `status ${child.exitCode}`}`),
    (error: unknown) => (ending = messageOf(error)),
  );
  const client = new EtcdClient(rootSocketEndpoint(socketDir, child.pid));
  const end = async (graceMs: number): Promise<void> => {
    client.close();
    if (id) await terminate(id, graceMs, systemClock);
    await closed;
    await rm(socketDir, { recursive: true, force: true });
  };
  try {
    await untilServing(client, () => ending, signal);
  } catch (cause) {
    await end(0);
    throw new ManagerError('failed', `a private etcd ${version} did not start: ${messageOf(cause)}`, {
      cause,
    });
  }
  const peerSocket = `/proc/${child.pid}/cwd/${PEER_SOCKET}`;
  return { client, url: client.url, peerSocket, stop: () => end(STOP_GRACE_MS) };
}

/** Kills every scratch etcd with its data in or under `directory`. For a daemon's start, before it has any of its own. */
export async function killStrayScratch(directory: string): Promise<void> {
  const root = await realpath(directory).catch(() => undefined);
  if (!root) return;
  for (const etcd of await findEtcds()) {
    const socketDir = etcd.env[SCRATCH_MARK];
    if (!socketDir) continue;
    const seenByIt = `/proc/${etcd.pid}/root`;
    for (let place = etcd.dataDir; place !== path.dirname(place); place = path.dirname(place)) {
      if (!(await sameDirectory(seenByIt + place, root))) continue;
      const ownsSocketDir = await sameDirectory(`/proc/${etcd.pid}/cwd`, socketDir);
      await terminate(etcd, 0, systemClock);
      if (ownsSocketDir) await rm(socketDir, { recursive: true, force: true });
      break;
    }
  }
}

function scratchVariables(options: ScratchOptions, name: string, minor: number): Record<string, string> {
  const operators = Object.entries(allowedVariables(options.tuning.variables));
  const variables = {
    ...versionVariables(minor),
    ...Object.fromEntries(operators.filter(([variable]) => !NOT_FOR_SCRATCH.test(variable))),
    ETCD_INITIAL_CLUSTER: `${name}=${PEER_URL}`,
    ETCD_INITIAL_ADVERTISE_PEER_URLS: PEER_URL,
    ETCD_LISTEN_PEER_URLS: PEER_URL,
    ETCD_ADVERTISE_CLIENT_URLS: `unixs://${ROOT_SOCKET.name}`,
    ...rootSocketVariables(),
    // Its data is always a copy that is thrown away, so writing it out would only slow the member beside it.
    ETCD_UNSAFE_NO_FSYNC: 'true',
    ETCD_HEARTBEAT_INTERVAL: '10',
    ETCD_ELECTION_TIMEOUT: '100',
    ETCD_QUOTA_BACKEND_BYTES: String(quotaBytesOf(options.tuning)),
    // One revision is replayed as one transaction, and a range delete can touch every key.
    ETCD_MAX_TXN_OPS: String(100_000_000),
    ETCD_MAX_REQUEST_BYTES: String(1024 ** 3),
    ETCD_FORCE_NEW_CLUSTER: String(options.forceNewCluster ?? false),
    ...options.variables,
  };
  return withCurrentNames(variables, minor);
}

async function untilServing(
  client: EtcdClient,
  ending: () => string | undefined,
  signal: AbortSignal | undefined,
): Promise<void> {
  const deadlineMs = systemClock.monotonicMs() + START_LIMIT_MS;
  for (;;) {
    signal?.throwIfAborted();
    const reason = ending();
    if (reason) throw new Error(reason);
    try {
      await client.linearizableRevision({ signal });
      return;
    } catch (error) {
      if (!hasCode(error, 'unavailable') || systemClock.monotonicMs() > deadlineMs) throw error;
    }
    await sleep(systemClock, POLL_MS, signal);
  }
}
