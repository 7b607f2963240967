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
});
