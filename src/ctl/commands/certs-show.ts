import { existsSync } from 'node:fs';
import path from 'node:path';
import { invalid, ManagerError } from '../../runtime/errors.js';
import { defineCommand, ON_THIS_HOST } from '../command.js';
import type { Context } from '../context.js';
import { EXIT } from '../exit-status.js';
import { labelled, sections } from '../output/layout.js';

const isoTimeOf = (timeMs: number | undefined): string =>
  timeMs === undefined ? '' : new Date(timeMs).toISOString();

export const certsShow = defineCommand({
  name: 'certs show',
  arguments: '[path...]',
  summary: 'List certificates, their expiry and their faults',
  details:
    "It looks at the directories or files given, or else at --pki-dir, this host's data and its --watch-cert files. The exit status is 3 if one has a fault.",
  refuses: ON_THIS_HOST,
  examples: ['certs show', 'certs show --pki-dir /etc/etcd-manager/pki'],
  async run(context, _options, args) {
    const other = (['pki-dir', 'cluster-name', 'backup-store'] as const).find(
      (name) => context.options[name],
    );
    if (args.length > 0 && other) {
      throw invalid(`certs show takes paths or --${other}, not both`, 'give each directory as a path');
    }
    const { listCertificates } = await import('../../pki/inventory.js');
    const dirs = args.length > 0 ? args : await usualPlaces(context);
    const certificates = (await listCertificates(dirs)).map(
      ({ notBeforeMs, notAfterMs, problem, ...rest }) => ({
        ...rest,
        notBefore: isoTimeOf(notBeforeMs),
        notAfter: isoTimeOf(notAfterMs),
        problem: problem ?? '',
      }),
    );
    if (certificates.every(({ notAfter }) => !notAfter)) {
      throw new ManagerError(
        'not-found',
        certificates[0]?.problem ?? `there is no certificate in ${dirs.join(' or ')}`,
        {
          hint: 'check --pki-dir; for a new cluster, run etcd-manager-ctl certs init',
        },
      );
    }
    context.output.report({ certificates }, (safe, style) =>
      sections(
        ...safe.certificates.map((each) => [
          style.colours.bold(each.path),
          ...labelled(
            [
              ['  Subject', each.subject && `${each.subject} (${each.usages.join(', ')})`],
              ['  Issuer', each.issuer === each.subject ? undefined : each.issuer],
              ['  Names', each.sans.join(', ')],
              ['  Expires', each.notAfter.replace(/T(.{5}).*/, ' $1 UTC')],
              ['  Problem', each.problem && style.colours.red(each.problem)],
            ],
            style,
          ),
        ]),
      ),
    );
    return certificates.some(({ problem }) => problem) ? EXIT.degraded : EXIT.done;
  },
});

async function usualPlaces(context: Context): Promise<string[]> {
  const { dataDir, watchCerts = [] } = (context.options['pki-dir'] ? undefined : await context.host()) ?? {};
  const etcdDirs = dataDir ? [path.join(dataDir, 'pki')].filter((dir) => existsSync(dir)) : [];
  return [await context.pkiDir(), ...etcdDirs, ...watchCerts];
}
