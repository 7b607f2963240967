import { endpointOf } from '../network/discovery.js';
import { invalid } from '../runtime/errors.js';
import { portOfUrl } from './address-kinds.js';
import type { OptionValues } from './option-table.js';
import { didYouMean, quote } from './typed-text.js';

type Name = keyof OptionValues;

/** The first option means nothing without the second. */
const NEEDS: [Name, Name][] = [
  ['volume-tag', 'volume-provider'],
  ['volume-provider', 'volume-tag'],
  ['volume-name-tag', 'volume-provider'],
  ['route53-zone-id', 'dns-suffix'],
  ['backup-recipient', 'backup-key'],
  ['mirror-env-file', 'mirror-store'],
  ['import-cacert', 'import-from'],
  ['import-cert', 'import-from'],
  ['import-cert', 'import-key'],
  ['import-key', 'import-cert'],
];

/** Each of the pair would decide the same thing. */
const EXCLUDES: [Name, Name, string][] = [
  ['name', 'volume-provider', 'the volume names the member'],
  ['peers', 'static-config', 'each lists the members'],
];

const ETCD_URLS = ['peer-urls', 'client-urls', 'quarantine-client-urls'] as const;

function refuse(message: string, hint: string): never {
  throw invalid(message, hint);
}

/** Refuses options that are each valid but cannot work together. */
export function checkCombinations(values: OptionValues): void {
  const has = (name: Name): boolean => [values[name] ?? []].flat().length > 0;
  for (const [option, other] of NEEDS) {
    if (has(option) && !has(other))
      refuse(`--${option} needs --${other}`, `add --${other}, or leave --${option} out`);
  }
  for (const [one, other, reason] of EXCLUDES) {
    if (has(one) && has(other))
      refuse(`--${one} cannot go with --${other}: ${reason}`, 'leave one of them out');
  }
  if (!has('data-dir') && !has('volume-provider')) {
    refuse('there is no place for the data', 'give --data-dir DIR, or --volume-provider with --volume-tag');
  }
  if (values['volume-provider'] === 'external' && values['volume-tag'].length > 1) {
    refuse('--volume-provider=external takes exactly one --volume-tag', "it is the start of the disk's name");
  }
  if (has('s3-kms-key-id') && !/^s3:/i.test(values['backup-store'])) {
    refuse('--s3-kms-key-id needs an s3:// --backup-store', 'leave --s3-kms-key-id out');
  }
  const placeholder = values['import-from'].find((url) => /__(name|address)__/.test(url));
  if (placeholder)
    refuse(`--import-from: ${quote(placeholder)} holds a placeholder`, "give the other cluster's URLs");
  checkPeers(values);
  checkUrls(values);
}

/** Options that others leave with nothing to do. They do no harm, and a member must not stay down for them. */
export function idleOptions(values: OptionValues, isGiven: (name: Name) => boolean): string[] {
  const provider = values['volume-provider'];
  const noTls = values.insecure && values['etcd-insecure'];
  const cases: [Name, unknown, string][] = [
    ['data-dir', provider, 'the volume provider finds the place for the data'],
    ['mount-root', !provider, 'there is no --volume-provider'],
    ['volume-name-tag', provider === 'external', 'an external volume has no tags'],
    ['metrics-address', !values['etcd-manager-metrics-port'], 'there is no --etcd-manager-metrics-port'],
    ['journal-retention', !values['journal-interval'], 'the journal is off'],
    ['pki-dir', noTls, 'TLS is off'],
    ['cert-validity', noTls, 'TLS is off'],
  ];
  return cases
    .filter(([name, isIdle]) => isIdle && isGiven(name))
    .map(([name, , why]) => `--${name} has no effect: ${why}`);
}

function checkPeers(values: OptionValues): void {
  const { peers, name } = values;
  const names = peers.map((peer) => peer.name);
  const twice =
    firstRepeat(names.map((each) => each.toLowerCase())) ??
    firstRepeat(peers.map(({ host, port }) => endpointOf({ host, port: port ?? values['grpc-port'] })));
  if (twice) refuse(`--peers lists ${twice} twice`, 'give each daemon its own name and address');

  const listed = values['static-config']?.nodes.map((node) => node.id) ?? names;
  if (listed.length === 0 || values['volume-provider']) return;
  const list = names.length > 0 ? '--peers' : '--static-config';
  if (!name) refuse(`${list} needs --name`, `say which of ${listed.join(', ')} this daemon is`);
  if (!listed.includes(name)) {
    refuse(
      `--name: ${quote(name)} is not in ${list}`,
      didYouMean(name, listed) ?? 'the list includes this daemon',
    );
  }
  const ownPort = peers.find((peer) => peer.name === name)?.port ?? values['grpc-port'];
  if (ownPort !== values['grpc-port']) {
    refuse(
      `--peers gives ${name} the port ${ownPort}, but --grpc-port is ${values['grpc-port']}`,
      'make them the same',
    );
  }
}

function checkUrls(values: OptionValues): void {
  for (const option of ETCD_URLS) {
    const plain = values[option].find((url) => url.startsWith('http:'));
    if (plain && !values['etcd-insecure']) {
      refuse(`--${option}: ${quote(plain)} has no TLS`, 'write https://, or add --etcd-insecure');
    }
  }
  const owners = new Map<number, Name>();
  const ports: [Name, number[]][] = [
    ['grpc-port', [values['grpc-port']]],
    ['etcd-manager-metrics-port', [values['etcd-manager-metrics-port']]],
    ...[...ETCD_URLS, 'listen-metrics-urls' as const].map((option): [Name, number[]] => [
      option,
      values[option].map(portOfUrl),
    ]),
  ];
  for (const [option, numbers] of ports) {
    for (const port of numbers) {
      const owner = owners.get(port) ?? option;
      if (owner !== option)
        refuse(`--${owner} and --${option} both use port ${port}`, 'give each its own port');
      owners.set(port, option);
    }
  }
}

function firstRepeat(items: string[]): string | undefined {
  const seen = new Set<string>();
  return items.find((item) => seen.size === seen.add(item).size);
}
