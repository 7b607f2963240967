import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'chai';
import { notifySystemd } from '../../src/daemon/systemd.js';
import { silentLog } from '../../src/runtime/log.js';

describe('notifying systemd', () => {
  let dir, timers, warnings;
  const clock = {
    monotonicMs: () => 0,
    wallMs: () => 0,
    after(delayMs, callback) {
      const timer = { delayMs, callback };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  const log = { ...silentLog, warn: (message) => warnings.push(message) };
  const start = (env = {}) =>
    notifySystemd({ env: { PATH: dir, NOTIFY_SOCKET: '@test', ...env }, clock, log });

  function fireTimers() {
    for (const timer of [...timers]) {
      timers.delete(timer);
      timer.callback();
    }
  }

  async function sent(count) {
    for (;;) {
      const lines = (await readFile(path.join(dir, 'sent'), 'utf8')).split('\n').filter(Boolean);
      if (lines.length >= count) return lines;
      await delay(10);
    }
  }

  beforeEach(async () => {
    dir = await mkdtemp(path.join(tmpdir(), 'notify-'));
    timers = new Set();
    warnings = [];
    await writeFile(path.join(dir, 'sent'), '');
    const recorder = '#!/bin/sh\necho "$NOTIFY_SOCKET $*" >>"$PATH/sent"\n';
    await writeFile(path.join(dir, 'systemd-notify'), recorder, { mode: 0o755 });
  });
  afterEach(() => rm(dir, { recursive: true }));

  it('sets no timer outside a unit', () => {
    const systemd = start({ NOTIFY_SOCKET: undefined, WATCHDOG_USEC: '30000000' });
    systemd.ready();
    systemd.status('healthy');
    expect(timers).to.be.empty;
  });

  it('pings three times a watchdog period, from ready until closed', async () => {
    const systemd = start({ WATCHDOG_USEC: '30000000' });
    expect(timers).to.be.empty;
    systemd.ready();
    fireTimers();
    fireTimers();
    expect([...timers].map((timer) => timer.delayMs)).to.deep.equal([10_000]);
    expect(await sent(3)).to.have.members(['@test READY=1', '@test WATCHDOG=1', '@test WATCHDOG=1']);
    systemd.close();
    expect(timers).to.be.empty;
  });

  it('sends only the last of a burst of status lines, and none that is unchanged', async () => {
    const systemd = start();
    for (const text of ['first', 'second', 'third']) systemd.status(text);
    fireTimers();
    systemd.status('third');
    fireTimers();
    expect(timers).to.be.empty;
    expect(await sent(2)).to.have.members(['@test STATUS=first', '@test STATUS=third']);
  });

  it('keeps a status with line breaks to one assignment', async () => {
    start().status('waiting\r\nMAINPID=1');
    expect(await sent(1)).to.deep.equal(['@test STATUS=waiting MAINPID=1']);
  });

  it('warns and carries on when systemd-notify is missing', async () => {
    start({ PATH: path.join(dir, 'nothing') }).ready();
    while (warnings.length === 0) await delay(10);
    expect(warnings[0]).to.match(/cannot notify systemd.*ENOENT/);
  });
});
