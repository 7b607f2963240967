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
    ['pause --backup-store /a --backup-store /b', '--backup-store is given twice, as "/a" and as "/b"'],
    ['restore latest --lost etcd-a --lost etcd-b', 'with commas between'],
    ['restore latest --lost ,', '--lost is empty'],
    ['restore latest --dry-run --dry-run=false', '--dry-run is given twice'],
    ['upgrade --version 3.5.30', 'takes nothing else'],
    ['-v status', '-v takes a number'],
    ['certs show --endpoint 10.0.0.1', 'certs show does not take --endpoint'],
    ['certs show /a --pki-dir /b', 'not both'],
    ['certs init --validity 6m', 'months or minutes'],
    ['certs rotate-ca --validity 18m', 'months or minutes'],
    ['import cutover --freeze --quiet-for 10s', '--quiet-for cannot go with --freeze'],
    ['completion bash -o json', 'does not take --output'],
    ['status --insecure --cert a --key b --cacert c', '--cert cannot go with --insecure'],
    ['status --pki-dir /a --cert a --key b --cacert c', '--cert cannot go with --pki-dir'],
    ['completion csh', 'bash, zsh, fish'],
    ['k8s undelete shop', 'needs a resource and a name'],
    ['k8s undelete all -n shop', 'namespace shop --at'],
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

  it("takes kubectl's joined flags beside Go's single dash", async () => {
    const seen = [];
    const commands = COMMANDS.map((command) => ({
      ...command,
      run: async (_, given) => void seen.push(given),
    }));
    await ctl('k8s get pods -nkube-system -lapp=web -oname', { commands });
    await ctl('k8s top -limit=3 -namespace shop', { commands });
    expect(seen[0]).to.include({ namespace: 'kube-system', selector: 'app=web', output: 'name' });
    expect(seen[1]).to.include({ namespace: 'shop', limit: 3 });
  });

  it('lets no command drop a repeated option, an empty value or an argument too many', async () => {
    const idle = COMMANDS.map((command) => ({ ...command, run: async () => {} }));
    const refused = async (line, words) => {
      const { exit, stderr } = await ctl(line, { commands: idle });
      expect(`${exit} ${stderr}`, line).to.match(/^2 /).and.match(words);
    };
    for (const { name, options = {}, arguments: declared = '' } of COMMANDS) {
      const slots = declared.split(' ').filter(Boolean);
      const start = [name, ...slots.map(() => 'x'), ...(name === 'certs issue' ? ['--role=admin'] : [])].join(
        ' ',
      );
      for (const [flag, { many }] of Object.entries({ ...GLOBAL_OPTIONS, ...options })) {
        await refused(`${start} --${flag}=`, new RegExp(`--${flag} is empty|not take --${flag}`));
        if (many !== 'repeats')
          await refused(
            `${start} --${flag}=1 --${flag}=0`,
            new RegExp(`--${flag} is given twice|not take --${flag}`),
          );
      }
      if (!declared.includes('...')) await refused(`${start} more`, /unexpected argument "more"/);
      if (slots.length > 0) await refused([name, ...slots.map(() => '""')].join(' '), /is empty/);
    }
  });

  it("takes the same value twice, and says that a logging flag of kOps' has no effect", async () => {
    const commands = COMMANDS.map((command) => ({ ...command, run: async () => {} }));
    const { exit, stderr } = await ctl('cancel -y --yes -o json -o json --v=2', { commands });
    expect({ exit, stderr }).to.include({ exit: 0 });
    expect(stderr).to.include('--v has no effect');
  });

  it('gives each option one shape, so that it may stand before its command', () => {
    // A command may have output formats of its own.
    const { output, ...reserved } = GLOBAL_OPTIONS;
    const shapes = new Map([['output', !output.placeholder]]);
    for (const [name, { placeholder }] of COMMANDS.flatMap(({ options = {} }) => Object.entries(options))) {
      expect(reserved).not.to.have.property(name);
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
