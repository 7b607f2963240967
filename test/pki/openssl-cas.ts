import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';

/** As openssl's own commands write each kind of key. The first has its parameters in a block before it. */
const KEY_COMMANDS = {
  'P-256': 'ecparam -name prime256v1 -genkey',
  'P-384': 'genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384',
  'P-521': 'genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521',
  Ed25519: 'genpkey -algorithm ED25519',
  RSA: 'genrsa 2048',
  'RSA-512': 'genrsa 512',
  Ed448: 'genpkey -algorithm ED448',
  compressed: 'ecparam -name prime256v1 -genkey',
  explicit: 'ecparam -name prime256v1 -genkey -param_enc explicit',
  secp256k1: 'ecparam -name secp256k1 -genkey',
};

const openssl = (words: string, ...more: string[]) =>
  execFileSync('openssl', [...words.split(' '), ...more], { stdio: 'pipe' });

/** Has openssl write `<base>.crt` and `<base>.key`. An intermediate's root is thrown away, unless `root` names its place. */
export function opensslCa(
  base: string,
  kind: keyof typeof KEY_COMMANDS,
  { intermediate = false, extensions = [] as string[], root = '' } = {},
): void {
  const dir = mkdtempSync(path.join(tmpdir(), 'root-ca-'));
  const make = (at: string, keyKind: keyof typeof KEY_COMMANDS, ...more: string[]) => {
    const [command, ...rest] = KEY_COMMANDS[keyKind].split(' ');
    openssl(`${command} -out`, `${at}.key`, ...rest);
    if (keyKind === 'compressed') openssl('ec -conv_form compressed -in', `${at}.key`, '-out', `${at}.key`);
    const subject = `/O=Example Ltd/CN=${path.basename(at)}`;
    openssl('req -x509 -days 3650 -key', `${at}.key`, '-subj', subject, '-out', `${at}.crt`, ...more);
  };
  root ||= path.join(dir, 'root');
  if (intermediate) make(root, 'P-384');
  const issuer = intermediate ? ['-CA', `${root}.crt`, '-CAkey', `${root}.key`] : [];
  make(base, kind, ...issuer, ...extensions.flatMap((extension) => ['-addext', extension]));
  rmSync(dir, { recursive: true });
}
