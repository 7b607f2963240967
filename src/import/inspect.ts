import type { IRangeResponse } from 'etcd3';
import prettyBytes from 'pretty-bytes';
import * as z from 'zod';
import { describeClientUsers } from '../cluster/auth-state.js';
import type { EtcdAlarm, EtcdStatus } from '../cluster/etcd-facts.js';
import { countOf } from '../cluster/phrases.js';
import { minorOf } from '../cluster/spec.js';
import { callEtcd, REFUSED_BY_AUTH } from '../etcd/calls.js';
import type { EtcdClient } from '../etcd/client.js';
import { httpGet, type EtcdEndpoint } from '../etcd/connection.js';
import type { EtcdTuning } from '../etcd/launch.js';
import { quotaBytesOf } from '../etcd/settings.js';
import { withDeadline } from '../runtime/deadline.js';
import { hasCode, invalid, ManagerError, messageOf, refused } from '../runtime/errors.js';
import { parseJson } from '../runtime/json.js';
import { endOfPrefix } from '../snapshot/keys.js';
import { restoreProblem } from '../snapshot/stage.js';
import { isFreeze } from './freeze.js';
import { authStatusOf, usersOf } from './source-auth.js';
import { Source, type SourceAddress } from './source.js';

export interface SourceReport {
  clusterId: bigint;
  /** The lowest among the endpoints that answered. */
  version: string;
  revision: bigint;
  sizeBytes: number;
  keyCount: number;
  /** `unknown` where the v2 API is off, which hides any such data. */
  v2Data: 'yes' | 'no' | 'unknown';
  auth: boolean;
  users: string[];
  hidesPasswords: boolean;
  alarms: EtcdAlarm[];
  /** Sentences for the plan. */
  warnings: string[];
}

export interface InspectOptions extends SourceAddress {
  /** The cluster that is to take the data. */
  target?: { tuning: EtcdTuning; etcdVersion: string } | undefined;
  prefix?: string | undefined;
  signal?: AbortSignal | undefined;
}

const v2Root = z.object({ node: z.object({ nodes: z.array(z.unknown()).default([]) }) });
const HTTP_TIMEOUT_MS = 5000;
const COUNT_TIMEOUT_MS = 30_000;

/** Describes a legacy cluster, or refuses it. It only reads. */
export async function inspectSource(options: InspectOptions): Promise<SourceReport> {
  const { tls, prefix, signal } = options;
  const source = new Source(options);
  try {
    const { status, silent } = await statusOf(source, signal);
    const facts = await source
      .use(async (client, revision) => {
        const [{ dbSizeBytes }, keyCount, alarms, auth, users, v2Data] = await Promise.all([
          client.status({ signal }),
          client.countKeys({ signal }),
          client.alarms({ signal }),
          authStatusOf(client, signal),
          usersOf(client, signal),
          hasV2Data({ url: client.url, tls }),
        ]);
        if (prefix) await checkPrefix(client, prefix);
        const ofAuth = { auth: auth.enabled, users, hidesPasswords: auth.revision === undefined };
        return { revision, sizeBytes: dbSizeBytes, keyCount, alarms, v2Data, ...ofAuth };
      }, signal)
      .catch(explainRefusal);
    const report = { clusterId: status.clusterId, version: status.version, ...facts, warnings: silent };
    refuseUnfit(report, options.target);
    return { ...report, warnings: [...warningsOf(report), ...silent] };
  } finally {
    source.close();
  }
}

export function describeSource({ version, sizeBytes, keyCount, revision }: SourceReport): string {
  return `etcd ${version}, ${prettyBytes(sizeBytes)}, ${countOf(keyCount, 'key')}, revision ${revision}`;
}

async function statusOf(
  source: Source,
  signal?: AbortSignal,
): Promise<{ status: EtcdStatus; silent: string[] }> {
  const answers = await Promise.allSettled(source.clients.map((client) => client.status({ signal })));
  signal?.throwIfAborted();
  const silent = answers.flatMap((answer) => (answer.status === 'rejected' ? messageOf(answer.reason) : []));
  const [status, ...others] = answers
    .flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []))
    .sort((a, b) => a.version.localeCompare(b.version, 'en', { numeric: true }));
  if (!status) {
    // Newer releases give not even their status to a caller who is no user.
    const refusal = silent.find((message) => REFUSED_BY_AUTH.test(message));
    if (refusal) explainRefusal(new Error(refusal));
    throw refused(
      `the source is unreachable: ${silent.join('; ')}`,
      'check its URLs (http or https), its TLS files and the firewall; a member that was started without quorum answers nothing',
    );
  }
  if (others.some(({ clusterId }) => clusterId !== status.clusterId)) {
    throw refused(
      "the source's URLs lead to more than one cluster",
      "list the members of one cluster; Kubernetes' main and events clusters are imported one by one",
    );
  }
  return { status, silent };
}

function explainRefusal(cause: unknown): never {
  if (REFUSED_BY_AUTH.test(messageOf(cause))) {
    throw new ManagerError('denied', `the source has auth enabled and refuses us: ${messageOf(cause)}`, {
      hint: 'give a client certificate whose common name is a user with the root role, or run `etcdctl auth disable` there',
    });
  }
  if (!hasCode(cause, 'unavailable')) throw cause;
  throw refused(
    `the source has no quorum; ${messageOf(cause)}`,
    'bring a majority of its members back, or restore a snapshot of it with `backup upload` and `restore`',
  );
}

/** A prefix that matches nothing is a typing error, and would open a cluster with no keys. */
async function checkPrefix(client: EtcdClient, prefix: string): Promise<void> {
  const matches = async (text: string): Promise<boolean> => {
    const key = Buffer.from(text);
    const request = { key, range_end: endOfPrefix(key), count_only: true };
    const found = await callEtcd<IRangeResponse>(client, 'KV.Range', request, {
      timeoutMs: COUNT_TIMEOUT_MS,
    });
    return found.count !== '0';
  };
  if (await matches(prefix)) return;
  throw invalid(
    `no key of the source begins with ${JSON.stringify(prefix)}`,
    (await matches(`/${prefix}`))
      ? `did you mean --prefix=/${prefix}?`
      : 'check the spelling, or leave --prefix out to take every key',
  );
}

async function hasV2Data(endpoint: EtcdEndpoint): Promise<SourceReport['v2Data']> {
  try {
    const page = await withDeadline(HTTP_TIMEOUT_MS, undefined, (signal) =>
      httpGet(endpoint, '/v2/keys/', signal),
    );
    return parseJson(v2Root, page, 'the v2 root').node.nodes.length > 0 ? 'yes' : 'no';
  } catch {
    return 'unknown';
  }
}

function refuseUnfit({ version, sizeBytes, alarms }: SourceReport, target: InspectOptions['target']): void {
  if (minorOf(version) < 2)
    throw refused(`the source runs etcd ${version}`, 'upgrade it to 3.2 or later first');
  if (alarms.some((alarm) => alarm.type === 'CORRUPT' && !isFreeze(alarm))) {
    throw refused("the source's CORRUPT alarm is raised", 'replace the member that it names, and disarm it');
  }
  if (!target) return;
  const problem = restoreProblem(version, target.etcdVersion);
  if (problem) throw refused(problem, `upgrade this cluster to etcd 3.${minorOf(version)} first`);
  const quotaBytes = quotaBytesOf(target.tuning);
  if (sizeBytes >= quotaBytes) {
    const [size, quota] = [sizeBytes, quotaBytes].map((bytes) => prettyBytes(bytes, { binary: true }));
    throw refused(
      `the source's database has ${size}, and this cluster's quota is ${quota}`,
      "compact and defragment the source, or raise etcd's quota on every host here",
    );
  }
}

function warningsOf(report: SourceReport): string[] {
  const { version, keyCount, v2Data, auth, users, hidesPasswords, alarms } = report;
  const warnings = alarms.map((alarm) =>
    isFreeze(alarm)
      ? 'the source is frozen by an earlier import'
      : `the source's ${alarm.type} alarm is raised; it is not copied`,
  );
  if (v2Data === 'yes') warnings.push('the source holds v2 data, which is not copied');
  if (keyCount === 0) warnings.push('the source holds no keys');
  if (auth) warnings.push(describeClientUsers(users));
  if (users.length > 0 && hidesPasswords)
    warnings.push(`etcd ${version} does not show a changed password, so change none there during the import`);
  return [...new Set(warnings)];
}
