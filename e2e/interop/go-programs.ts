import { existsSync } from 'node:fs';
import path from 'node:path';

export function refuse(message: string): never {
  console.error(`error: ${message}`);
  process.exit(2);
}

/** The folder that `PEER_BIN` names. Ends the run if the Go daemon cannot be started from it. */
export function goPrograms(): string {
  const programs = path.resolve(process.env.PEER_BIN ?? '');
  const has = (name: string) => existsSync(path.join(programs, name));
  if (!process.env.PEER_BIN || !has('etcd-manager') || !has('etcd-manager-ctl'))
    refuse("set PEER_BIN to a folder with kOps' etcd-manager and etcd-manager-ctl");
  if (process.getuid() !== 0) refuse('the hosts are namespaces, so run it as root');
  return programs;
}
