import * as z from 'zod';
import type { QueuedCommands, QueuedRestore, SignedRestore } from '../cluster/observation.js';
import { timeOf } from '../cluster/phrases.js';
import type { ClusterSpec } from '../cluster/spec.js';
import { hasCode, invalid, ManagerError, messageOf } from '../runtime/errors.js';
import { parseVersioned, toJson } from '../runtime/json.js';
import { CONTROL_PREFIX } from './control-files.js';
import type { ControlStore, StoreCall } from './object-store.js';
import { isKey, isSegment, locationOf } from './keys.js';
import {
  kopsInteger,
  kopsMessage,
  kopsSpec,
  nanosecondsOf,
  parseKopsJson,
  specFields,
  toKopsJson,
} from './kops-json.js';

const COMMAND_FILE = '/_command.json';
/** Beside the command, since kOps' readers refuse a field that they do not know. */
const SIGNATURE_FILE = '/etcd-manager-signature.json';
const SIGNATURE_FORMAT = 1;
const MOST_PER_SECOND = 100;

const signatureSchema = z.object({
  clusterUid: z.string(),
  epoch: z.int(),
  sha256: z.string(),
  /** PEM, with any intermediates. */
  certificate: z.string(),
  /** Base64, of `signedText`. */
  signature: z.string(),
});
export type AdminSignature = Pick<z.infer<typeof signatureSchema>, 'certificate' | 'signature'>;

/** Gives the signer's name, or undefined unless an admin of this cluster has signed the text. */
export type CommandVerifier = (text: string, signed: AdminSignature) => string | undefined;

export interface CommandSigner extends Omit<SignedRestore, 'by'> {
  sign(text: string): AdminSignature;
}

function signedText(
  key: string,
  command: string,
  { clusterUid, epoch, sha256 }: Omit<SignedRestore, 'by'>,
): string {
  return toJson(['etcd-manager restore', clusterUid, epoch, sha256, key, command]);
}

function signatureKeyOf(commandKey: string): string {
  return commandKey.slice(0, -COMMAND_FILE.length) + SIGNATURE_FILE;
}

const commandSchema = kopsMessage({
  timestamp: kopsInteger.default(0n),
  restoreBackup: kopsMessage({
    clusterSpec: kopsSpec,
    backup: z.string().trim().refine(isSegment, 'expected the name of a backup'),
  }),
});

/** One unreadable command does not hide the others. A store that does not answer still throws. */
export async function listCommands(
  store: ControlStore,
  { verify, ...options }: StoreCall & { verify?: CommandVerifier } = {},
): Promise<QueuedCommands> {
  const { commands, unreadable }: QueuedCommands = { commands: [], unreadable: [] };
  for await (const { key } of store.list(CONTROL_PREFIX, options)) {
    if (!key.endsWith(COMMAND_FILE)) continue;
    try {
      const object = await store.get(key, options);
      if (!object) continue;
      const { timestamp, restoreBackup } = parseKopsJson(commandSchema, object.body, locationOf(store, key));
      commands.push({
        key,
        timestampNs: timestamp,
        backup: restoreBackup.backup,
        spec: restoreBackup.clusterSpec,
        ...(verify && (await signatureOf(store, key, object.body.toString(), verify))),
      });
    } catch (error) {
      if (!hasCode(error, 'damaged')) throw error;
      unreadable.push({ key, reason: messageOf(error) });
    }
  }
  commands.sort((a, b) => Number(a.timestampNs - b.timestampNs));
  return { commands, unreadable };
}

async function signatureOf(
  store: ControlStore,
  key: string,
  command: string,
  verify: CommandVerifier,
): Promise<{ signed: SignedRestore } | undefined> {
  const file = signatureKeyOf(key);
  const object = await store.get(file);
  if (!object) return undefined;
  const found = parseVersioned(
    signatureSchema,
    SIGNATURE_FORMAT,
    object.body.toString(),
    locationOf(store, file),
  );
  const by = verify(signedText(key, command, found), found);
  const { clusterUid, epoch, sha256 } = found;
  return by === undefined ? undefined : { signed: { by, clusterUid, epoch, sha256 } };
}

/** Whether the backup exists is for the caller to check. */
export async function queueRestore(
  store: ControlStore,
  request: { backup: string; spec: ClusterSpec; wallMs: number; signer?: CommandSigner | undefined },
): Promise<QueuedRestore> {
  const { backup, spec, wallMs, signer } = request;
  if (!isSegment(backup) || !isKey(backup)) {
    throw invalid(
      `${JSON.stringify(backup)} is not the name of a backup`,
      'etcd-manager-ctl list-backups shows the names',
    );
  }
  const timestampNs = nanosecondsOf(wallMs);
  const body = toKopsJson({
    timestamp: String(timestampNs),
    restoreBackup: { clusterSpec: specFields(spec), backup },
  });
  const time = timeOf(wallMs);
  for (let sequence = 0; ; sequence++) {
    const key = `${CONTROL_PREFIX}${time}-${String(sequence).padStart(6, '0')}${COMMAND_FILE}`;
    if (sequence > MOST_PER_SECOND)
      throw new ManagerError('conflict', `too many commands are queued at ${time}`);
    // The signature comes first, so that no daemon sees the command without it.
    if (signer) {
      const { clusterUid, epoch, sha256 } = signer;
      const signature = { clusterUid, epoch, sha256, ...signer.sign(signedText(key, body, signer)) };
      const text = toJson({ format: SIGNATURE_FORMAT, ...signature }, 2);
      if (!(await create(store, signatureKeyOf(key), text))) continue;
    }
    if (await create(store, key, body)) return { key, timestampNs, backup, spec };
  }
}

/** False if the key holds something else. A conflict may be with this call's own retry, and a copy would restore twice. */
async function create(store: ControlStore, key: string, body: string): Promise<boolean> {
  try {
    await store.put(key, body, { condition: { ifAbsent: true } });
    return true;
  } catch (error) {
    if (!hasCode(error, 'conflict')) throw error;
    return (await store.get(key))?.body.toString() === body;
  }
}

/** Takes a key from `listCommands`. A command that is gone already is no failure. */
export async function deleteCommand(store: ControlStore, key: string): Promise<void> {
  if (!key.startsWith(CONTROL_PREFIX) || !key.endsWith(COMMAND_FILE)) {
    throw invalid(`${JSON.stringify(key)} is not a queued command`);
  }
  const failures = await store.delete([key, signatureKeyOf(key)], { hideIfKept: true });
  const failure = failures.find((each) => each.key === key);
  // A locked bucket keeps the old version, but the command no longer counts once it is hidden.
  if (failure && (await store.get(key))) {
    throw new ManagerError('denied', `cannot delete ${locationOf(store, key)}: ${failure.reason}`);
  }
}
