import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import type { BedInstance } from '../../test/aws-bed/bed.js';
import { etcdVersion, partPath } from '../../test/parts/programs.js';
import { inImage, kopsLaunchCommands } from '../hosts/image-container.js';

export const KOPS_CLUSTERS = {
  main: { name: 'etcd', client: 4001, peer: 2380, grpc: 3996, quarantine: 3994 },
  events: { name: 'etcd-events', client: 4002, peer: 2381, grpc: 3997, quarantine: 3995 },
};
export type KopsCluster = keyof typeof KOPS_CLUSTERS;

/** No binary is of this version: as in kOps, its folder leads to a later patch. */
export const SPEC_VERSION = '3.5.9';

/** What kOps passes for the Kubernetes cluster `test`, in its order. */
export function kopsFlags(key: KopsCluster, stateStore: string): string[] {
  const { name, client, peer, grpc, quarantine } = KOPS_CLUSTERS[key];
  return [
    `--backup-store=${stateStore}/test/backups/etcd/${key}`,
    `--client-urls=https://__name__:${client}`,
    `--cluster-name=${name}`,
    '--containerized=true',
    '--dns-suffix=.internal.test',
    `--grpc-port=${grpc}`,
    `--peer-urls=https://__name__:${peer}`,
    `--quarantine-client-urls=https://__name__:${quarantine}`,
    '--v=6',
    `--volume-name-tag=k8s.io/etcd/${key}`,
    '--volume-provider=aws',
    `--volume-tag=k8s.io/etcd/${key}`,
    '--volume-tag=k8s.io/role/control-plane=1',
    '--volume-tag=kubernetes.io/cluster/test=owned',
  ];
}

/** kOps' two ways to fill /opt, neither with an etcdutl: main gets links between folders, and events an image's tree. */
export function layOutEtcd(dir: string): Record<KopsCluster, string> {
  const real = `etcd-v${etcdVersion('3.5')}`;
  const folder = `etcd-v${SPEC_VERSION}`;
  const opt = { main: path.join(dir, 'opt-main'), events: path.join(dir, 'opt-events') };
  cpSync(partPath('etcd 3.5', 'etcd'), path.join(opt.main, real, 'etcd'), { dereference: true });
  mkdirSync(path.join(opt.main, folder));
  symlinkSync(`../${real}/etcd`, path.join(opt.main, folder, 'etcd'));
  cpSync(path.join(opt.main, real, 'etcd'), path.join(opt.events, folder, 'usr/local/bin/etcd'));
  return opt;
}

/** kOps' static pod on an instance of the bed: the host's network and processes, and the manifest's mounts. */
export class Pod {
  readonly logFile: string;
  readonly hostsFile: string;
  readonly #mounts: Record<string, string>;

  constructor(
    private readonly instance: BedInstance,
    private readonly parts: { image; dir: string; pkiDir: string; opt: string; env: Record<string, string> },
  ) {
    const { dir, pkiDir, opt } = parts;
    [this.logFile, this.hostsFile] = [path.join(dir, 'etcd.log'), path.join(dir, 'hosts')];
    cpSync(pkiDir, path.join(dir, 'pki'), { recursive: true });
    mkdirSync(path.join(dir, 'tmp'));
    writeFileSync(this.logFile, '');
    writeFileSync(this.hostsFile, '127.0.0.1 localhost\n');
    this.#mounts = {
      '/rootfs': '/',
      '/run': '/run',
      '/etc/kubernetes/pki/etcd-manager': path.join(dir, 'pki'),
      '/var/log/etcd.log': this.logFile,
      '/opt': opt,
      '/tmp': path.join(dir, 'tmp'),
      '/etc/hosts': this.hostsFile,
    };
  }

  /** `launch` names one of kOps' launch commands. */
  start(launch: string, flags: string[]): void {
    const child = this.spawn(kopsLaunchCommands(flags)[launch]);
    child.stdout.resume();
    child.stderr.pipe(process.stderr);
  }

  spawn(command: string[]) {
    const { image, env } = this.parts;
    const { PATH, ...ofInstance } = this.instance.env;
    const variables = { ...ofInstance, ...env, ETCD_MANAGER_DAILY_BACKUPS_RETENTION: '90d' };
    const Env = [...image.config.Env, ...Object.entries(variables).map((pair) => pair.join('='))];
    return this.instance.machine.spawn(inImage({ ...image, config: { Env } }, this.#mounts, command).flat(), {
      PATH,
    });
  }
}
