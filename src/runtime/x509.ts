import {
  createHash,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  sign,
  X509Certificate,
} from 'node:crypto';
import { isIP } from 'node:net';
import forge from 'node-forge';

const { asn1, pki } = forge;
const { Class, Type } = asn1;
type Asn1 = forge.asn1.Asn1;

/** Parts of node-forge that its type declarations leave out. */
const encoders = pki as unknown as {
  distinguishedNameToAsn1(name: unknown): Asn1;
  certificateExtensionsToAsn1(extensions: unknown[]): Asn1;
};

/** How each kind of key signs, by its curve or else its type. These are the kinds that Go, and so etcd, accepts. */
const SIGNATURES: Record<string, { id: string; digest: string | null }> = {
  rsa: { id: '1.2.840.113549.1.1.11', digest: 'sha256' },
  prime256v1: { id: '1.2.840.10045.4.3.2', digest: 'sha256' },
  secp384r1: { id: '1.2.840.10045.4.3.3', digest: 'sha384' },
  secp521r1: { id: '1.2.840.10045.4.3.4', digest: 'sha512' },
  ed25519: { id: '1.3.101.112', digest: null },
};
const SUBJECT_KEY_ID = '2.5.29.14';
const AUTHORITY_KEY_ID = '2.5.29.35';
const NAME_CONSTRAINTS = '2.5.29.30';
/** The tags of email, DNS, URI and IP. */
const NAME_KINDS_OF_GO = [1, 2, 6, 7];
/** UTCTime has two digits for the year. */
const FIRST_GENERALIZED_YEAR = 2050;
const LAST_TIME_MS = Date.UTC(9999, 11, 31);

export type Usage = 'server' | 'client';

export interface Subject {
  commonName: string;
  organization?: string | undefined;
  /** DNS names and IP addresses. */
  hosts?: string[] | undefined;
  usages: Usage[] | 'ca';
}

/** P-256, which takes no time to make. */
export function newQuickKey(): KeyObject {
  return generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey;
}

export function kindOfKey(key: KeyObject): string {
  return key.asymmetricKeyDetails?.namedCurve ?? key.asymmetricKeyType ?? 'unknown';
}

export function canSign(key: KeyObject): boolean {
  return kindOfKey(key) in SIGNATURES;
}

/**
 * Encodes a certificate with node-forge and signs it with node:crypto, which is far faster and has every kind of key.
 * With no issuer it signs itself.
 */
export function buildCertificate(
  subject: Subject,
  key: KeyObject,
  validity: { notBeforeMs: number; notAfterMs: number },
  issuer?: { signer: X509Certificate; key: KeyObject },
): X509Certificate {
  const publicKey = createPublicKey(key).export({ type: 'spki', format: 'der' });
  const signer = issuer && fieldsOf(issuer.signer);
  const draft = pki.createCertificate();
  draft.setSubject(attributesOf(subject));
  draft.setExtensions(extensionsOf(subject, key));
  const ownId = createHash('sha256').update(publicKey).digest().subarray(0, 20);
  const keyIds = [{ id: SUBJECT_KEY_ID, value: octets(ownId) }];
  const signerId = signer?.keyId && asn1.create(Class.CONTEXT_SPECIFIC, 0, false, signer.keyId);
  if (signerId) keyIds.push({ id: AUTHORITY_KEY_ID, value: sequence(signerId) });
  const name = encoders.distinguishedNameToAsn1(draft.subject);
  const signingKey = issuer?.key ?? key;
  const scheme = SIGNATURES[kindOfKey(signingKey)];
  if (!scheme) throw new Error(`a key of the kind ${kindOfKey(signingKey)} cannot sign a certificate`);
  const parameters = signingKey.asymmetricKeyType === 'rsa' ? [primitive(Type.NULL, '')] : [];
  const algorithm = sequence(oid(scheme.id), ...parameters);
  const body = sequence(
    asn1.create(Class.CONTEXT_SPECIFIC, 0, true, [primitive(Type.INTEGER, '\x02')]),
    // The first byte keeps the serial number positive and its encoding minimal.
    primitive(Type.INTEGER, `\x01${randomBytes(16).toString('binary')}`),
    algorithm,
    signer?.name ?? name,
    sequence(encodeTime(validity.notBeforeMs), encodeTime(validity.notAfterMs)),
    name,
    fromDer(publicKey),
    encoders.certificateExtensionsToAsn1([...(draft.extensions as object[]), ...keyIds]),
  );
  const signature = sign(scheme.digest, toDer(body), signingKey).toString('binary');
  return new X509Certificate(toDer(sequence(body, algorithm, primitive(Type.BITSTRING, `\0${signature}`))));
}

function attributesOf({ commonName, organization }: Subject): forge.pki.CertificateField[] {
  // node-forge calls the string type a class.
  const valueTagClass = Type.UTF8 as number;
  return [
    ...(organization ? [{ name: 'organizationName', value: organization, valueTagClass }] : []),
    { name: 'commonName', value: commonName, valueTagClass },
  ];
}

function extensionsOf({ usages, hosts = [] }: Subject, key: KeyObject): object[] {
  const cA = usages === 'ca';
  const constraints = { name: 'basicConstraints', critical: true, cA };
  const keyUsage = { name: 'keyUsage', critical: true, digitalSignature: true };
  if (cA) return [constraints, { ...keyUsage, keyCertSign: true, cRLSign: true }];
  const altNames = hosts.map((host) => (isIP(host) ? { type: 7, ip: host } : { type: 2, value: host }));
  return [
    constraints,
    { ...keyUsage, keyEncipherment: key.asymmetricKeyType === 'rsa' },
    { name: 'extKeyUsage', serverAuth: usages.includes('server'), clientAuth: usages.includes('client') },
    ...(altNames.length > 0 ? [{ name: 'subjectAltName', altNames }] : []),
  ];
}

/** Go finds an issuer by the exact bytes of its name, so they are copied and not encoded anew. */
function fieldsOf(ca: X509Certificate): { name: Asn1 | undefined; keyId: string | undefined } {
  const fields = bodyOf(ca);
  return { name: fields[5], keyId: extensionIn(fields, SUBJECT_KEY_ID)?.content.value as string | undefined };
}

/** Go reads an elliptic curve's key only as the curve's name and a whole point. OpenSSL reads these forms too. */
export function keyFormThatGoLacks(certificate: X509Certificate): string | undefined {
  if (certificate.publicKey.asymmetricKeyType !== 'ec') return undefined;
  // The key is the fifth sequence, whether or not a version comes first.
  const [algorithm, point] = childrenOf(
    bodyOf(certificate).filter(
      ({ type, tagClass }) => tagClass === Class.UNIVERSAL && type === Type.SEQUENCE,
    )[4],
  );
  if (childrenOf(algorithm)[1]?.type !== Type.OID) return 'with explicit curve parameters';
  return (point?.value as string).startsWith('\0\x04') ? undefined : 'in compressed form';
}

/** Go takes critical constraints on any other kind of name for an extension that it cannot honour. */
export function hasConstraintsThatGoLacks(ca: X509Certificate): boolean {
  const { isCritical, content } = extensionIn(bodyOf(ca), NAME_CONSTRAINTS) ?? {};
  const names = childrenOf(content)
    .flatMap(childrenOf)
    .map((subtree) => childrenOf(subtree)[0]);
  return isCritical === true && names.some((name) => !NAME_KINDS_OF_GO.includes(Number(name?.type)));
}

function extensionIn(fields: Asn1[], id: string): { isCritical: boolean; content: Asn1 } | undefined {
  const extensions = fields.find(
    ({ tagClass, type }) => tagClass === Class.CONTEXT_SPECIFIC && Number(type) === 3,
  );
  const parts = childrenOf(childrenOf(extensions)[0])
    .map(childrenOf)
    .find(([each]) => each?.value === asn1.oidToDer(id).getBytes());
  return (
    parts && { isCritical: parts[1]?.value === '\xff', content: asn1.fromDer(parts.at(-1)?.value as string) }
  );
}

function encodeTime(wallMs: number): Asn1 {
  const date = new Date(Math.min(wallMs, LAST_TIME_MS));
  const text = date.toISOString().replace(/[-:T]|\.\d+/g, '');
  return date.getUTCFullYear() < FIRST_GENERALIZED_YEAR
    ? primitive(Type.UTCTIME, text.slice(2))
    : primitive(Type.GENERALIZEDTIME, text);
}

const bodyOf = ({ raw }: X509Certificate): Asn1[] => childrenOf(childrenOf(fromDer(raw))[0]);
const childrenOf = (node: Asn1 | undefined): Asn1[] => (Array.isArray(node?.value) ? node.value : []);
const sequence = (...items: Asn1[]): Asn1 => asn1.create(Class.UNIVERSAL, Type.SEQUENCE, true, items);
const primitive = (type: forge.asn1.Type, bytes: string): Asn1 =>
  asn1.create(Class.UNIVERSAL, type, false, bytes);
const oid = (dotted: string): Asn1 => primitive(Type.OID, asn1.oidToDer(dotted).getBytes());
const octets = (bytes: Buffer): Asn1 => primitive(Type.OCTETSTRING, bytes.toString('binary'));
/** node-forge would otherwise try to read each key and signature as more ASN.1. Its types lack this form. */
const RAW_BITS = { decodeBitStrings: false } as unknown as boolean;
const fromDer = (der: Buffer): Asn1 => asn1.fromDer(der.toString('binary'), RAW_BITS);
const toDer = (node: Asn1): Buffer => Buffer.from(asn1.toDer(node).getBytes(), 'binary');
