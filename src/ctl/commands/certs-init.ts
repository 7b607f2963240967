import { defaulted, optional } from '../../options/option.js';
import { filePath, lifetime } from '../../options/value-kinds.js';
import { defineCommand, ON_THIS_HOST } from '../command.js';

export const certsInit = defineCommand({
  name: 'certs init',
  summary: 'Create the three CAs in --pki-dir',
  details: 'It never replaces one. Run it once, and copy the directory to every host.',
  options: {
    validity: defaulted(lifetime(1000), '10y', 'How long new CAs last.'),
    'from-kubeadm': optional(filePath('DIR'), "Copy kubeadm's etcd CA from its certificates folder."),
  },
  refuses: ON_THIS_HOST,
  examples: ['certs init --pki-dir /etc/etcd-manager/pki', 'certs init --from-kubeadm /etc/kubernetes/pki'],
  async run(context, { validity, 'from-kubeadm': kubeadmDir }) {
    const { initAuthorities } = await import('../../pki/init.js');
    const given = kubeadmDir
      ? (await import('../../kubernetes/kubeadm.js')).kubeadmAuthority(kubeadmDir)
      : undefined;
    const result = await initAuthorities(await context.pkiDir(), { validityMs: validity, given });
    context.output.report(result, ({ created, copied, kept }) => [
      ...created.map((file) => `created ${file}`),
      ...copied.map((file) => `copied ${given?.certFile} to ${file}`),
      ...kept.map((file) => `kept ${file}`),
    ]);
    if (result.created.length + result.copied.length > 0)
      context.output.note('Copy this directory to every host, and keep its .key files secret.');
  },
});
