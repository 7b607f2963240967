import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import { COMMANDS } from '../../src/ctl/command-list.js';
import { GLOBAL_OPTIONS } from '../../src/ctl/global-options.js';
import { ctl, tooWide } from './run-ctl.js';

describe("the ctl's command line", () => {
  for (const [line, words] of [
    ['staus', 'did you mean status?'],
    ['certs isue', 'did you mean issue?'],
    ['certs', 'Usage: etcd-manager-ctl certs'],
    ['status --wacth', 'did you mean --watch?'],
    ['status --member-count 3', 'status does not take --member-count'],
    ['status -o yaml', '"yaml" is not one of text, json'],
    ['status now', 'unexpected argument "now"'],
    ['restore-backup', 'needs NAME'],
    ['pause --backup-store=', '--backup-store is empty'],
    ['pause', 'give --backup-store'],
    ['status --endpoint https://a:1', 'no scheme'],
    ['status --endpoint 127.0.0.1:1 --cert a', 'go together'],
    ['completion csh', 'bash, zsh, fish'],
  ]) {
    it(`answers "${line}" with exit status 2`, async () => {
      const { exit, stdout, stderr } = await ctl(line);
      expect({ exit, stdout }).to.deep.equal({ exit: 2, stdout: '' });
      expect(stderr).to.include(words);
    });
  }

  it('has help with an example for every command, within 80 columns', async () => {
    for (const name of ['', 'certs', ...COMMANDS.map((command) => command.name)]) {
      const { exit, stdout } = await ctl(`${name} -h`);
      expect(exit).to.equal(0);
      expect(stdout).to.include(`Examples:\n  etcd-manager-ctl ${name}`);
      expect(tooWide(stdout)).to.be.empty;
    }
  });

  it('accepts every example', async () => {
    const idle = COMMANDS.map((command) => ({ ...command, run: async () => {} }));
    for (const example of COMMANDS.flatMap((command) => command.examples)) {
      expect(await ctl(example.replace(/ [>|].*/, ''), { commands: idle }), example).to.include({ exit: 0 });
    }
  });

  it('gives each option one shape, so that it may stand before its command', () => {
    const shapes = new Map();
    for (const [name, { placeholder }] of COMMANDS.flatMap(({ options = {} }) => Object.entries(options))) {
      expect(GLOBAL_OPTIONS).not.to.have.property(name);
      expect(shapes.get(name) ?? !placeholder, name).to.equal(!placeholder);
      shapes.set(name, !placeholder);
    }
  });

  it('completes commands, options and their values in bash', async () => {
    const { stdout: script } = await ctl('completion bash');
    const complete = (...words) =>
      execFileSync(
        'bash',
        [
          '-c',
          `${script}\nCOMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _etcd_manager_ctl; echo "\${COMPREPLY[*]}"`,
          'bash',
          'ctl',
          ...words,
        ],
        { encoding: 'utf8' },
      ).trim();
    expect(complete('sta')).to.equal('status');
    expect(complete('-o', 'json', 'certs', 'is')).to.equal('issue');
    expect(complete('certs', 'issue', '--ro')).to.equal('--role');
    expect(complete('certs', 'issue', '--role', '')).to.equal('admin viewer etcd-client');
    expect(complete('-o', '')).to.equal('text json');
    expect(complete('completion', 'z')).to.equal('zsh');
  });
});
