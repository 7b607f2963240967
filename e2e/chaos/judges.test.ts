import { gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { judgeFlatness } from './flatness.js';
import { Ledger } from './ledger.js';
import { plainDataIn } from './mirror.js';
import { scheduleOf } from './schedule.js';

const REBORN = 10n ** 9n;

describe("the chaos run's ledger", () => {
  let ledger;
  beforeEach(() => (ledger = new Ledger()));
  const entry = (revision, clusterId = 'old') => ({
    key: `k${revision}`,
    host: 'etcd-a',
    clusterId,
    revision,
  });
  const write = (...args) => ledger.begin()(entry(...args));
  const audit = (...revisions) =>
    ledger.beginAudit()('etcd-b', new Map(revisions.map((each) => [`k${each}`, each])));
  const found = () => ledger.violations.join('\n');

  it('lets writes that overlap be acknowledged in any order', () => {
    const slow = ledger.begin();
    write(6n);
    slow(entry(5n));
    audit(5n, 6n);
    expect(found()).to.equal('');
  });

  it('counts a write as under faults once, and only while one is in force', async () => {
    write(5n);
    const faults = [1, 2].map(() => ledger.duringFault(Promise.resolve()));
    write(6n);
    await Promise.all(faults);
    write(7n);
    expect(ledger).to.include({ acknowledged: 3, underFaults: 1 });
  });

  it('finds a lost write', () => {
    [5n, 6n].forEach((revision) => write(revision));
    audit(5n);
    expect(found()).to.match(/^etcd-b lost 1 writes, from k6/);
  });

  it('finds a revision that two members gave', () => {
    [ledger.begin(), ledger.begin()].forEach((acknowledge) => acknowledge(entry(5n)));
    expect(found()).to.match(/given twice/);
  });

  it('finds a cluster that nobody asked for', () => {
    write(5n);
    write(REBORN + 9n, 'new');
    expect(found()).to.match(/nobody asked for/);
  });

  describe('after a restore', () => {
    beforeEach(() => {
      [5n, 6n].forEach((revision) => write(revision));
      ledger.allow({ keepsUpTo: 5n, exactly: true });
    });

    it('gives up the later writes alone', () => {
      write(REBORN + 9n, 'new');
      audit(5n, REBORN + 9n);
      expect(found()).to.equal('');
      audit();
      expect(found()).to.match(/lost 2 writes/);
    });

    it('gives up nothing if it never took effect', () => {
      audit(5n);
      expect(found()).to.match(/lost 1 writes/);
    });

    it('finds a write that should be gone', () => {
      write(REBORN + 9n, 'new');
      audit(5n, 6n, REBORN + 9n);
      expect(found()).to.match(/should have undone/);
    });

    it('finds the old cluster still serving', () => {
      write(REBORN + 9n, 'new');
      write(7n);
      expect(found()).to.match(/two clusters served/);
    });

    it('finds a second restore', () => {
      write(REBORN + 9n, 'new');
      write(3n * REBORN, 'newer');
      expect(found()).to.match(/nobody asked for/);
    });
  });
});

describe("the chaos run's judge of flatness", () => {
  const flat = {
    'memory (MB)': 90,
    'memory, its own (MB)': 45,
    'memory, of mapped files (MB)': 45,
    'file descriptors': 40,
    "the daemon's files (MB)": 0.1,
    "etcd's data (MB)": 130,
    'data set aside (copies)': 2,
    "etcd's output (MB)": 3,
  };
  const judge = (change) =>
    judgeFlatness(Array.from({ length: 100 }, (_, round) => ({ ...flat, ...change(round) })));

  it('passes over a warm-up and a peak', () => {
    const { violations } = judge((round) => ({
      'memory (MB)': round === 90 ? 300 : Math.min(90, 50 + 2 * round),
    }));
    expect(violations).to.deep.equal([]);
  });

  it('finds data that is set aside without end', () => {
    const { violations } = judge((round) => ({ 'data set aside (copies)': Math.floor(round / 20) }));
    expect(violations).to.deep.equal(['not flat: data set aside (copies), at its highest: 4; may be 3']);
  });

  it('finds a descriptor that leaks every fifth round', () => {
    const { violations } = judge((round) => ({ 'file descriptors': 40 + Math.floor(round / 5) }));
    expect(violations.join()).to.match(/^not flat: file descriptors[^;]*; may rise 8$/);
  });
});

describe("the chaos run's judge of the stores", () => {
  it('finds data that is not encrypted, whatever its name says', () => {
    const plain = {
      'a/etcd.backup.gz': gzipSync('an empty database'),
      'b/etcd.backup.gz.age': gzipSync('an empty database'),
      'journal/1-2.segment': 'events',
      'control/named': 'the key /ledger/1',
      'control/packed': Buffer.concat([Buffer.from('{}\n'), gzipSync('/ledger/1'.repeat(9))]),
    };
    const sound = { 'c/etcd.backup.gz.age': 'age-encryption.org/v1\n...', 'c/_etcd_backup.meta': '{}' };
    const objects = Object.entries({ ...plain, ...sound });
    expect(plainDataIn(new Map(objects.map(([key, body]) => [key, Buffer.from(body)])))).to.deep.equal(
      Object.keys(plain),
    );
  });
});

describe("the chaos run's schedule", () => {
  it('follows from the seed, and has just the faults that were asked for', () => {
    const of = (seed) =>
      scheduleOf({ seed, faults: 50, longestHoldMs: 8000, faultKinds: ['a', 'b'], operationKinds: ['c'] });
    expect(of(1)).to.deep.equal(of(1)).and.not.deep.equal(of(2));
    expect(of(1).flatMap(({ faults }) => faults)).to.have.length(50);
  });
});
