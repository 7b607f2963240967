import { existsSync } from 'node:fs';
import path from 'node:path';
import { CLIENTS_CA, PEERS_CA } from '../pki/authority.js';
import type { GivenAuthority } from '../pki/init.js';
import { ManagerError } from '../runtime/errors.js';

/**
 * kubeadm's etcd CA, given its certificates' folder, the one above or `etcd/` itself. It guards etcd's peer port too,
 * as under kubeadm, so that members can go back to kubeadm's etcd one at a time.
 */
export function kubeadmAuthority(dir: string): GivenAuthority {
  // Beside `etcd/` lies another ca.crt, which is Kubernetes' own.
  const folder = [
    path.join(dir, 'etcd'),
    path.join(dir, 'pki/etcd'),
    ...(path.basename(dir) === 'etcd' ? [dir] : []),
  ].find((each) => existsSync(path.join(each, 'ca.crt')));
  if (!folder) {
    throw new ManagerError('not-found', `${dir} holds no etcd/ca.crt that this user may read`, {
      hint: "run this as root on a control-plane host with a stacked etcd, and give kubeadm's certificates folder, normally /etc/kubernetes/pki",
    });
  }
  const keyFile = path.join(folder, 'ca.key');
  if (!existsSync(keyFile)) {
    throw new ManagerError(
      'not-found',
      `${keyFile} does not exist, and the daemons need it to issue etcd's certificates`,
      {
        hint: 'copy it there. If the key must stay elsewhere, leave out --from-kubeadm, and give kube-apiserver a certificate from `certs issue --role etcd-client`',
      },
    );
  }
  return { names: [PEERS_CA, CLIENTS_CA], certFile: path.join(folder, 'ca.crt'), keyFile };
}
