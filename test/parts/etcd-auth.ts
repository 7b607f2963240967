import { mkdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { prepareRootSocket } from '../../src/etcd/root-socket.js';
import { ROOT_SOCKET } from '../../src/etcd/settings.js';

/** TLS files for a plain etcd, whose own client is then its root user. */
export async function rootTls(directory: string) {
  mkdirSync(directory, { recursive: true });
  await prepareRootSocket(directory);
  const [caFile, certFile, keyFile] = Object.values(ROOT_SOCKET.tls).map((name) =>
    path.join(directory, name),
  );
  const [ca, cert, key] = [caFile, certFile, keyFile].map((file) => readFileSync(file));
  return { files: { caFile, certFile, keyFile }, tls: { ca, cert, key, serverName: '127.0.0.1' } };
}

/** A user with a role of the same name, which may use the keys under the prefix. */
export async function addUser({ raw: { auth } }, name: string, prefix = `/${name}/`) {
  const key = Buffer.from(prefix);
  const range_end = Buffer.from(`${prefix.slice(0, -1)}0`);
  await auth.userAdd({ name, password: name });
  await auth.roleAdd({ name });
  await auth.roleGrantPermission({ name, perm: { permType: 'Readwrite', key, range_end } });
  await auth.userGrantRole({ user: name, role: name });
}

/** All that etcd asks for, and no more. */
export async function switchAuthOn({ raw: { auth } }) {
  await auth.userAdd({ name: 'root', password: 'root' });
  await auth.userGrantRole({ user: 'root', role: 'root' });
  await auth.authEnable();
}

/** As etcd itself says, to its root user. */
export async function authOn({ raw: { auth } }) {
  const enabled = await auth.authenticate({ name: 'root', password: 'root' }).then(
    () => true,
    (error) => (/not enabled/.test(error.message) ? false : Promise.reject(error)),
  );
  return { enabled, users: (await auth.userList()).users, roles: (await auth.roleList()).roles };
}
