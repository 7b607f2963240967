import { defaulted } from '../../options/option.js';
import { lifetime } from '../../options/value-kinds.js';
import { defineCommand, ON_THIS_HOST } from '../command.js';

export const certsInit = defineCommand({
  name: 'certs init',
  summary: 'Create the three CAs in --pki-dir',
  details: 'It never replaces one. Run it once, and copy the directory to every host.',
  options: { validity: defaulted(lifetime(1000), '10y', 'How long the CAs last.') },
  refuses: ON_THIS_HOST,
  examples: ['certs init --pki-dir /etc/etcd-manager/pki'],
  async run(context, { validity }) {
    const { initAuthorities } = await import('../../pki/init.js');
    const result = await initAuthorities(await context.pkiDir(), { validityMs: validity });
    context.output.report(result, ({ created, kept }) => [
      ...created.map((file) => `created ${file}`),
      ...kept.map((file) => `kept ${file}`),
    ]);
    if (result.created.length > 0)
      context.output.note('Copy this directory to every host, and keep its .key files secret.');
  },
});
