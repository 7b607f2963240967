import { readFileSync, readdirSync } from 'node:fs';
import { expect } from 'chai';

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
