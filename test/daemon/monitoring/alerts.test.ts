import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { parse } from 'yaml';
import { Metrics } from '../../../src/daemon/monitoring/metrics.js';
import { needs, partPath } from '../../parts/needs.js';
import { DAY_MS, healthyReading, MINUTE_MS, NAMES, samplesOf } from './readings.js';

const RULES = path.resolve('monitoring/alerts.yaml');
const ALERTS = parse(readFileSync(RULES, 'utf8')).groups.flatMap(({ rules }) => rules.map((r) => r.alert));
const iso = (ms) => new Date(ms).toISOString();
const aws = (result) => ({ service: 's3', operation: 'GetObject', result, durationMs: 5 });

/** A story's title, the minute at which it is judged, the alerts that fire then, and how it spoils the readings. */
// prettier-ignore
const STORIES = [
  ['a healthy cluster', 130, [], () => {}],
  ['no quorum', 3, ['Unavailable'], ({ all }) => all.forEach((r) => (r.host.probe.serving = false))],
  ['clients shut out', 3, ['Unavailable'], ({ all }) => all.forEach((r) => (r.host.membership.quarantined = true))],
  ['a member that restarts', 10, [], ({ status, minute }) => (status.members[1].healthy = minute < 7)],
  ['a member that stays down', 20, ['MemberDown', 'Degraded'], ({ status }) => {
    status.members[1].healthy = false;
    status.health = 'degraded';
  }],
  ['a member that nothing replaces', 47, ['MemberDown', 'MemberStaysDown'], ({ status }) => (status.members[1].healthy = false)],
  ['a store that stays away', 32, ['StoreUnreachable', 'StoreStaysUnreachable'], ({ status }) => (status.store.reachable = false)],
  ['no leader for long', 32, ['NoLeader', 'StillNoLeader'], ({ all }) => all.forEach((r) => (r.host.leader = r.cluster = undefined))],
  ['a restore onto new hosts', 5, ['Restored'], ({ status }) =>
    (status.lastOutcome = { kind: 'restore', result: 'done', finished: iso(0) })],
  ['an upgrade that is done', 5, [], ({ status }) =>
    (status.lastOutcome = { kind: 'upgrade', result: 'done', finished: iso(0) })],
  ['a fault that outlasts its leaders', 7, ['StoreUnreachable'], ({ all: [a, b], status, minute }) => {
    status.store.reachable = false;
    if (minute % 2) [a.cluster, b.cluster] = [undefined, a.cluster];
  }],
    ['a store that other hosts took over', 2, ['StoreDisputed'], ({ a }) => (a.host.isStoreDisputed = true)],
  ['a restore', 6, ['DataWentBack'], ({ status, minute }) => (status.epoch = minute < 3 ? 1 : 2)],
  ['no leader', 7, ['NoLeader'], ({ all }) => all.forEach((r) => (r.host.leader = r.cluster = undefined))],
  ['a stalled leader', 12, ['LeaderStalled'], ({ a }) => (a.cluster.atMs = 0)],
  ['a daemon that died', 10, ['DaemonDown'], ({ all, minute }) => minute > 2 && all.pop()],
  ['every host down', 6, ['AllDaemonsDown'], ({ all, minute }) => minute > 2 && all.splice(0)],
  ['no volume', 12, ['NoVolume'], ({ all }) => (all[2].host = undefined)],
  ['a crash loop', 4, ['EtcdCrashing'], ({ a }) => (a.host.process.failures = 3)],
  ['corruption', 1, ['Corrupt'], ({ a }) => a.host.probe.status.alarms.push({ type: 'CORRUPT' })],
  ['a member with other data', 1, ['Diverged'], ({ status }) => (status.hashCheck = { result: 'differ' })],
  ['a comparison that failed', 1, [], ({ status }) => (status.hashCheck = { result: 'inconclusive' })],
  ['a long restore', 68, ['OperationStuck'], ({ status, minute }) =>
    (status.operation = { kind: 'restore', phase: `phase ${minute % 2}`, started: iso(0) })],
  ['an import that follows its source', 68, [], ({ status }) =>
    (status.operation = { kind: 'import', phase: 'following', started: iso(0) })],
  ['a failed restore', 5, ['OperationFailed'], ({ status }) =>
    (status.lastOutcome = { kind: 'restore', result: 'failed', finished: iso(0) })],
  ['a restore that failed long ago', 5, [], ({ status }) =>
    (status.lastOutcome = { kind: 'restore', result: 'failed', finished: iso(-DAY_MS) })],
  ['an upgrade that waits', 362, ['MaintenanceWaiting'], ({ status }) => status.pending.push({ kind: 'upgrade' })],
  ['a forgotten pause', 122, ['Paused'], ({ status }) => (status.paused = true)],
  ['failing backups', 7, ['BackupFailing'], ({ a }) => (a.backups.failures = 3)],
  ['one missed backup', 44, [], ({ a }) => (a.backups.newest.takenMs = 0)],
  ['two missed backups', 47, ['BackupOverdue'], ({ a }) => (a.backups.newest.takenMs = 0)],
  ['nobody on duty', 17, ['NoBackupDuty'], ({ a }) => (a.backups = a.journal = undefined)],
  ['a mass deletion', 1, ['KeysFell'], ({ a }) => (a.backups.keyCountFall = { from: 900, to: 9 })],
  ['a failed drill', 12, ['DrillFailed'], ({ a }) => (a.backups.drillError = 'damaged')],
  ['no drill for days', 122, ['RestoreUnproven'], ({ a }) => (a.backups.lastProven.atMs = -3 * DAY_MS)],
  ['drills turned off', 122, [], ({ a }) => Object.assign(a.backups, { drillIntervalMs: 0, lastProven: undefined })],
  ['a journal that lags', 8, ['JournalBehind'], ({ a }) => (a.journal.behindSinceMs = 0)],
  ['a gap in the journal', 12, ['JournalGap'], ({ a }) => a.journal.gaps.push({ closed: false })],
  ['a mirror that copies a large backup', 15, [], ({ a }) => (a.mirror = { behindSinceMs: 0 })],
  ['a mirror that lags', 23, ['MirrorBehind'], ({ a }) => (a.mirror = { behindSinceMs: 0 })],
  ['a mirror that refuses writes', 12, ['MirrorBehind'], ({ a }) => (a.mirror = { lastError: 'denied' })],
  ['a mirror that does not restore', 12, ['MirrorDrillFailed'], ({ a }) => (a.mirror = { drillError: 'damaged' })],
  ['a CA with two months left', 17, ['CertificateExpiring'], ({ a }) =>
    Object.assign(a.certificates[0], { notAfterMs: 60 * DAY_MS, warning: 'soon' })],
  ['a CA with two days left', 17, ['CertificateExpiring', 'CertificateAboutToExpire'], ({ a }) =>
    Object.assign(a.certificates[0], { notAfterMs: 2 * DAY_MS, warning: 'soon' })],
  ['short-lived certificates that are renewed', 17, [], ({ a }) => (a.certificates[0].notAfterMs = a.nowMs + DAY_MS)],
  ['a full database', 17, ['DatabaseNearQuota', 'DatabaseFull'], ({ a }) =>
    Object.assign(a.host.probe.status, { dbSizeBytes: 2 ** 31, alarms: [{ type: 'NOSPACE' }] })],
  ['a volume that fills', 17, ['VolumeLow'], ({ a }) => (a.host.space.bavail = 4e5)],
  ['a full volume', 3, ['VolumeFull'], ({ a }) => (a.host.space.bavail = 10)],
  ['throttling', 18, ['AwsFailing'], ({ metrics }) => ['ok', 'throttled'].forEach((r) => metrics.count(aws(r)))],
  ['keys that are missing from the store', 18, [], ({ metrics }) => metrics.count(aws('rejected'))],
];

/** What Prometheus would have scraped each minute, written by the daemon's own code. */
async function scrape(minutes, spoil) {
  const daemons = NAMES.map(() => new Metrics('etcd'));
  const series = new Map();
  const note = (name, minute, value) =>
    series.set(name, Object.assign(series.get(name) ?? [], { [minute]: value }));
  for (let minute = 0; minute <= minutes; minute += 1) {
    const all = NAMES.map((name) => healthyReading(name, minute * MINUTE_MS));
    spoil({ all, a: all[0], status: all[0].cluster.status, minute, metrics: daemons[0] });
    for (const [index, metrics] of daemons.entries()) {
      const target = `job="etcd-manager",instance="${NAMES[index]}"`;
      note(`up{${target}}`, minute, all[index] ? 1 : 0);
      for (const [name, value] of samplesOf(all[index] ? await metrics.text(all[index]) : ''))
        note(name.replace('{', `{${target},`), minute, value);
    }
  }
  const written = (values) => Array.from({ length: minutes + 1 }, (_, minute) => values[minute] ?? 'stale');
  return [...series].map(([name, values]) => ({ series: name, values: written(values).join(' ') }));
}

describe('the alert rules', () => {
  needs('prometheus');
  let dir;
  before(() => (dir = mkdtempSync(path.join(tmpdir(), 'alerts-'))));
  after(() => rmSync(dir, { recursive: true }));

  function promtool(args, input?) {
    const { status, stdout, stderr } = spawnSync(partPath('prometheus', 'promtool'), args, { input });
    expect(status, `${stdout}${stderr}`).to.equal(0);
  }

  function saved(document) {
    writeFileSync(path.join(dir, 'input.yaml'), JSON.stringify(document));
    return path.join(dir, 'input.yaml');
  }

  it('pass the check, as do the metrics and the queries of the dashboard', async () => {
    promtool(['check', 'rules', '--lint-fatal', RULES]);
    const metrics = new Metrics('etcd');
    metrics.count(aws('ok'));
    promtool(['check', 'metrics'], await metrics.text(healthyReading('etcd-a', 0)));
    const { panels } = JSON.parse(readFileSync('monitoring/dashboard.json', 'utf8'));
    const rules = panels
      .flatMap(({ targets = [] }) => targets)
      .map(({ expr }, index) => ({ record: `query${index}`, expr: expr.replace('$__rate_interval', '5m') }));
    expect(rules).to.have.length.above(20);
    promtool(['check', 'rules', saved({ groups: [{ name: 'dashboard', rules }] })]);
  });

  it('page for a leader that stays away, with a link to the installed runbook or to your own copy', () => {
    const tests = [undefined, 'https://wiki.test/etcd'].map((docs) => {
      const section = 'guides/runbook.md#the-daemons-have-no-leader';
      const exp_annotations = {
        summary: 'The daemons of etcd have had no leader for half an hour.',
        runbook: `docs/${section}`,
        runbook_url: `${docs ?? 'file:///opt/etcd-manager/docs'}/${section}`,
      };
      const exp_alerts = [{ exp_labels: { severity: 'critical', etcd_cluster: 'etcd' }, exp_annotations }];
      return {
        interval: '1m',
        external_labels: { etcd_docs_url: docs },
        input_series: [{ series: 'etcd_manager_is_leader{etcd_cluster="etcd"}', values: '0x40' }],
        alert_rule_test: [{ eval_time: '35m', alertname: 'EtcdManagerStillNoLeader', exp_alerts }],
      };
    });
    promtool(['test', 'rules', saved({ rule_files: [RULES], evaluation_interval: '1m', tests })]);
  });

  it('each fire in a story', () => {
    const fired = STORIES.flatMap(([, , alerts]) => alerts.map((alert) => `EtcdManager${alert}`));
    expect([...new Set(fired)]).to.have.members(ALERTS);
  });

  it('fire in each story as they should, and no others do', async function () {
    this.timeout(300_000);
    const tests = [];
    for (const [name, minute, alerts, spoil] of STORIES) {
      const firing = {
        expr: 'group by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: `${minute}m`,
        exp_samples: alerts.map((alert) => ({ labels: `{alertname="EtcdManager${alert}"}`, value: 1 })),
      };
      tests.push({
        name,
        interval: '1m',
        input_series: await scrape(minute, spoil),
        promql_expr_test: [firing],
      });
    }
    promtool(['test', 'rules', saved({ rule_files: [RULES], evaluation_interval: '1m', tests })]);
  });
});
