import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { refuseChangedName, refuseChangedPeerUrls } from '../../src/member/changed-settings.js';
import { OPTIONS } from '../../src/options/option-table.js';
import { urlsOf } from '../cluster/story-reports.js';

describe('a changed setting', () => {
  const urls = urlsOf('etcd-a');
  const change =
    (flags, stored = urls) =>
    () =>
      refuseChangedPeerUrls({ ...urls, ...flags }, { nodes: [{ name: 'etcd-a', urls: stored }] }, 'etcd-a');

  it('takes effect or is refused: the manual says which, for every option', () => {
    const [, section] = readFileSync('docs/reference/options.md', 'utf8')
      .split(/^## /m)
      .find((each) => each.startsWith('Changing'))
      .split(/-+ \|\n/);
    const rows = section
      .split('\n')
      .filter((line) => line.startsWith('|'))
      .map((line) => line.split('|').map((cell) => cell.trim()));
    const listed = rows.flatMap(([, options, effect]) => {
      expect(effect, options).to.match(/^(Takes effect|Refused)/);
      return [...options.matchAll(/`--([a-z\d-]+)`/g)].map(([, name]) => name);
    });
    expect(
      Object.keys(OPTIONS).filter((name) => !listed.includes(name)),
      'options that "Changing an option" in docs/reference/options.md lacks',
    ).to.eql([]);
    expect(listed).to.have.members(Object.keys(OPTIONS));
  });

  it('may move every port, but not to where the members still call', () => {
    expect(change({ peer: ['https://other:2390'], client: ['https://other:2379'] })).not.to.throw();
    expect(change({ peer: ['https://etcd-a:4001'], client: ['https://etcd-a:2380'] })).to.throw(
      'port 2380 cannot serve clients yet',
    );
  });

  it("may not give one member's disk another member's name", () => {
    const voters = ['a', 'b'].map((letter) => ({ name: `etcd-${letter}`, diskId: letter }));
    const start = (name, diskId) => () => refuseChangedName(name, diskId, voters);
    expect(start('etcd-b', 'a')).to.throw('this volume holds the data of etcd-a, not of etcd-b');
    expect(start('etcd-a', 'a')).not.to.throw();
    expect(start('etcd-b', 'a joiner that has no seat yet')).not.to.throw();
  });

  it('may not switch TLS off or on', () => {
    const plain = { peer: ['http://etcd-a:2380'] };
    expect(change(plain)).to.throw('--etcd-insecure cannot change');
    expect(change({}, { ...urls, ...plain })).to.throw('--etcd-insecure cannot change');
  });
});
