import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { safeName } from '../../options/address-kinds.js';
import { defaulted, optional, required } from '../../options/option.js';
import { lifetime, filePath, oneOf } from '../../options/value-kinds.js';
import { refused } from '../../runtime/errors.js';
import { defineCommand, ON_THIS_HOST } from '../command.js';
import { labelled } from '../output/layout.js';

export const certsIssue = defineCommand({
  name: 'certs issue',
  summary: 'Issue a client certificate',
  details:
    'An admin may do anything with the daemons, a viewer may only read their status, and an etcd-client reaches etcd itself. It writes NAME.crt, NAME.key and NAME-ca.crt, and replaces no file.',
  options: {
    role: required(
      { ...oneOf('admin', 'viewer', 'etcd-client'), placeholder: 'ROLE' },
      'viewer',
      'admin, viewer or etcd-client.',
    ),
    name: optional(safeName, 'Who will hold it. Default: the role.'),
    'out-dir': defaulted(filePath('DIR'), './', 'Where the files go.'),
    validity: defaulted(lifetime(1000), '1y', 'How long it lasts.'),
  },
  refuses: ON_THIS_HOST,
  examples: [
    'certs issue --role viewer --name dashboard',
    'certs issue --role etcd-client --name kube-apiserver',
  ],
  async run(context, { role, name = role, 'out-dir': dir, validity }) {
    const base = path.join(dir, name);
    const files = { cert: `${base}.crt`, key: `${base}.key`, cacert: `${base}-ca.crt` };
    const taken = Object.values(files).find((file) => existsSync(file));
    if (taken) {
      throw refused(`${taken} exists already`, 'give another --name or --out-dir, or remove it');
    }
    const { issueClientCertificate } = await import('../../pki/client-certificate.js');
    const issued = await issueClientCertificate({
      pkiDir: await context.pkiDir(),
      role,
      commonName: name,
      validityMs: validity,
    });
    await mkdir(dir, { recursive: true, mode: 0o700 });
    await writeFile(files.key, issued.key, { flag: 'wx', mode: 0o600 });
    await writeFile(files.cert, issued.cert, { flag: 'wx' });
    await writeFile(files.cacert, issued.ca, { flag: 'wx' });
    context.output.report(
      { role, name, ...files, notAfter: new Date(issued.notAfterMs).toISOString() },
      (safe, style) => [
        `issued to ${name} as ${role}, until ${safe.notAfter.slice(0, 10)}`,
        ...labelled(
          [
            ['  --cert', safe.cert],
            ['  --key', safe.key],
            ['  --cacert', safe.cacert],
          ],
          style,
        ),
      ],
    );
  },
});
