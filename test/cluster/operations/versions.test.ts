import { expect } from 'chai';
import { compareVersions, faultWarnings, versionPath } from '../../../src/cluster/etcd-versions.js';

const INSTALLED = ['3.3.15', '3.4.3', '3.4.23', '3.5.16', '3.5.30', '3.6.5', '3.6.14', '3.7.1'];
const pathOf = (running: string, target: string, installed = [INSTALLED]) =>
  versionPath(running.split(' '), target, installed)
    .map(({ version, how }) => (how === 'rolling' ? version : `${version} by ${how}`))
    .join(', ');

describe('the path between versions', () => {
  for (const [running, target, path] of [
    ['3.5.16', '3.5.30', '3.5.30'],
    ['3.5.30', 'v3.5.16', '3.5.16'],
    ['3.3.15', '3.5.16', '3.4.23, 3.5.16'],
    ['3.5.19', '3.6.5', '3.5.30, 3.6.5'],
    ['3.5.26', '3.6.5', '3.6.5'],
    ['3.4.23', '3.6.5', '3.5.30, 3.6.5'],
    ['3.6.5', '3.7.1', '3.6.14, 3.7.1'],
    ['3.3.15', '3.7.1', '3.4.23, 3.5.30, 3.6.14, 3.7.1'],
    ['3.5.30 3.5.19', '3.6.5', '3.5.30, 3.6.5'],
    ['3.5.16 3.4.23', '3.4.23', '3.4.23'],
    ['3.6.5', '3.5.16', '3.5.16 by downgrade-api'],
    ['3.7.1', '3.5.16', '3.6.14 by downgrade-api, 3.5.16 by downgrade-api'],
    ['3.5.16', '3.3.15', '3.3.15 by offline-copy'],
    ['3.6.5', '3.4.23', '3.5.30 by downgrade-api, 3.4.23 by offline-copy'],
  ]) {
    it(`from ${running} to ${target} is ${path}`, () => expect(pathOf(running, target)).to.equal(path));
  }

  it('prefers a patch that every host has to a newer one', () => {
    expect(pathOf('3.4.23', '3.6.5', [['3.5.26', '3.5.30'], ['3.5.26']])).to.equal('3.5.26, 3.6.5');
  });

  it('names the oldest patch that would do where none is installed', () => {
    expect(pathOf('3.4.23', '3.7.1', [['3.5.16', '3.6.5']])).to.equal('3.5.26, 3.6.11, 3.7.1');
  });
});

describe('a release', () => {
  it('has its place among the others, however it is spelt', () => {
    const ordered = [
      'junk',
      '3.4.3',
      'v3.4.23',
      '3.5',
      '3.5.16-a..b',
      '3.5.16-my_build',
      '3.5.16',
      '3.6.0-rc.1',
      '3.6.0',
    ];
    expect(ordered.toReversed().sort(compareVersions)).to.deep.equal(ordered);
  });

  it('is warned of with the faults that it has, and the release that mends them', () => {
    expect(faultWarnings('3.5.16').join())
      .to.include('3.5.23 fixes')
      .and.include('lose events')
      .and.not.include('back in time');
    expect(faultWarnings('3.4.3').join()).to.include('back in time');
    for (const version of ['3.4.38', '3.5.23', '3.6.5', '3.7.0'])
      expect(faultWarnings(version)).to.deep.equal([]);
  });
});
