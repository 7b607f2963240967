import { readFileSync, readdirSync } from 'node:fs';
import { expect } from 'chai';
import { parseEnvFile } from '../../src/options/env-file.js';
import { loadOptions } from '../../src/options/load-options.js';
import { OPTIONS } from '../../src/options/option-table.js';
import { readCommandLine } from '../../src/options/option.js';

const read = (file) => readFileSync(file, 'utf8');

describe('the IAM policies', () => {
  const statements = ['iam-policy', 'iam-policy-optional'].flatMap(
    (name) => JSON.parse(read(`systemd/${name}.json`)).Statement,
  );

  it('grant exactly the actions that the source names', () => {
    const named = readdirSync('src', { recursive: true })
      .filter((file) => file.endsWith('.ts'))
      .flatMap((file) => read(`src/${file}`).match(/\b(ec2|kms|route53|s3):[A-Z]\w+/g) ?? []);
    // EC2 uses this one on the caller's behalf, to attach an encrypted volume.
    const needed = new Set([...named, 'kms:CreateGrant']);
    expect(statements.flatMap((statement) => statement.Action)).to.have.members([...needed]);
  });

  it('allow every resource only to calls that describe', () => {
    const unbounded = statements.filter((statement) => statement.Resource === '*');
    for (const action of unbounded.flatMap((statement) => statement.Action))
      expect(action).to.match(/^ec2:Describe/);
  });
});

describe('the environment files', () => {
  // Read as the ctl's --env-file reads them.
  const flagsOf = (name) => parseEnvFile(read(`systemd/${name}.env`), name).DAEMON_FLAGS.split(/\s+/);

  it('hold flags that the daemon accepts, for two clusters that share no port or folder', async () => {
    for (const name of ['main', 'events'])
      await loadOptions(readCommandLine(OPTIONS, flagsOf(name)).given, {});
    const shared = flagsOf('main').filter((flag) => flagsOf('events').includes(flag));
    expect(shared.map((flag) => flag.split('=')[0])).to.have.members([
      '--volume-provider',
      '--volume-tag',
      '--dns-suffix',
      '--backup-key',
    ]);
  });
});
