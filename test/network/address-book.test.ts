import { expect } from 'chai';
import { AddressBook } from '../../src/network/address-book.js';
import { SteppedClock } from '../election/stepped-clock.js';

const [OLD, NEW] = ['10.0.0.1', '10.0.0.2'].map((host) => ({ name: 'etcd-b', host, port: 3996 }));

describe('the address book, when a name calls from a new address,', () => {
  let clock: SteppedClock;
  let book: AddressBook;
  const entry = () => [book.addressOf('etcd-b'), book.rivalsFor('etcd-b')];

  beforeEach(async () => {
    clock = new SteppedClock();
    book = new AddressBook({ ownName: 'etcd-a', clock, onChange() {} });
    book.heard(OLD);
    await clock.pass(100);
  });

  it('follows it once the old address has failed', () => {
    book.heard(NEW);
    book.missed('etcd-b');
    book.heard(NEW);
    expect(entry()).to.eql([NEW, undefined]);
  });

  it('follows it once the old address has been silent', async () => {
    book.heard(NEW);
    await clock.pass(2000);
    book.heard(NEW);
    expect(entry()).to.eql([NEW, undefined]);
  });

  it('keeps an old address that still answers, and names both until one has gone', async () => {
    book.heard(NEW);
    expect(entry()).to.eql([OLD, undefined]);
    await clock.pass(600);
    book.reached('etcd-b');
    book.heard(NEW);
    expect(entry()).to.eql([OLD, ['10.0.0.1:3996', '10.0.0.2:3996']]);
    await clock.pass(15_000);
    expect(entry()).to.eql([OLD, undefined]);
  });

  it('says so when it has no room for another daemon', () => {
    const full = new AddressBook({ ownName: 'own', clock: { monotonicMs: () => 0 }, onChange() {} });
    const peers = Array.from({ length: 66 }, (_, n) => ({
      name: `etcd-${n + 1}`,
      host: `10.0.0.${n}`,
      port: 1,
    }));
    full.discovered(peers.slice(0, 64));
    expect(full.warning()).to.equal(undefined);
    full.discovered(peers);
    expect(full.warning()).to.include('64 other daemons, which is the limit, and ignores etcd-65');
  });
});
