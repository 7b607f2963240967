import path from 'node:path';
import type { ClusterSpec } from '../../cluster/spec.js';
import { endpointOf } from '../../network/discovery.js';
import { paragraph, sections } from '../output/layout.js';
import type { Style } from '../output/output.js';
import { API_SERVER_FILES, type NewCluster, ON_HOST, PORTS } from './new-cluster.js';

interface NextSteps {
  /** For a POSIX shell, in the directory that `init` ran in. */
  commands: string[];
  kubeApiserverFlags: string[];
}

const shellWord = (text: string): string =>
  /^[\w/.-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;

export function nextSteps({ hosts, outDir, dataDir }: NewCluster): NextSteps {
  const servers = hosts.map(({ address }) => `https://${endpointOf({ host: address, port: PORTS.client })}`);
  // The plain mkdir fails on a host that has a cluster's keys already, so they are never overwritten.
  const onHost = [
    `mkdir ${ON_HOST} && tar -xo -C ${ON_HOST} &&`,
    `  mkdir -p ${shellWord(dataDir)} && systemctl enable --now etcd-manager@main`,
  ];
  return {
    commands: hosts.flatMap(({ name, address }) => [
      `tar -c -C ${shellWord(path.join(outDir, name))} . | ssh root@${address} \\`,
      ...`  ${shellWord(onHost.join('\n '))}`.split('\n'),
    ]),
    kubeApiserverFlags: [
      `--etcd-servers=${servers.join()}`,
      `--etcd-cafile=${ON_HOST}/${API_SERVER_FILES.ca}`,
      `--etcd-certfile=${ON_HOST}/${API_SERVER_FILES.cert}`,
      `--etcd-keyfile=${ON_HOST}/${API_SERVER_FILES.key}`,
    ],
  };
}

export function nextStepsText(
  result: NextSteps & { outDir: string; store: string; spec: ClusterSpec },
  style: Style,
): string[] {
  const say = (text: string): string[] => paragraph(text, style);
  const { client, peer, grpc, quarantine } = PORTS;
  return sections(
    say(`Wrote the spec to ${result.store}, and a folder for each host in ${result.outDir}.`),
    path.isAbsolute(result.store)
      ? say(`${result.store} must be one directory that is shared by this machine and every host.`)
      : [],
    say(
      `Keep a secret copy of ${result.outDir} away from the hosts and the store. It holds the CAs, and the key without which nobody can restore a backup.`,
    ),
    say(
      `Open the TCP ports ${client}, ${peer}, ${grpc} and ${quarantine} between the hosts. Then copy each host's folder to it, and start its daemon:`,
    ),
    result.commands,
    say('Once `etcd-manager-ctl status` on a host says healthy, give kube-apiserver these flags:'),
    result.kubeApiserverFlags,
  );
}
