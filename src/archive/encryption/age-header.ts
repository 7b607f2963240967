import { ManagerError, messageOf } from '../../runtime/errors.js';

/** What the library writes after the header of an empty file: a nonce and one tag. */
const EMPTY_BODY_BYTES = 32;

/** Makes an age header that each recipient can open, and gives the key that it holds. */
export async function newHeader(recipients: string[]): Promise<{ header: Buffer; fileKey: Uint8Array }> {
  const encrypter = new (await import('age-encryption')).Encrypter();
  let fileKey: Uint8Array | undefined;
  // The library shows a file's key to its recipients alone, so one that adds no stanza takes a copy.
  encrypter.addRecipient({
    wrapFileKey(key) {
      fileKey = key;
      return [];
    },
  });
  for (const recipient of recipients) encrypter.addRecipient(recipient);
  const file = await encrypter.encrypt('');
  if (!fileKey) throw new Error('age made no file key');
  return { header: Buffer.from(file.subarray(0, -EMPTY_BODY_BYTES)), fileKey };
}

/** Undefined if the header is for none of the identities. Fails with `damaged` if it is malformed. */
export async function openHeader(header: Buffer, identities: string[]): Promise<Uint8Array | undefined> {
  const decrypter = new (await import('age-encryption')).Decrypter();
  for (const identity of identities) decrypter.addIdentity(identity);
  try {
    return await decrypter.decryptHeader(header);
  } catch (cause) {
    if (messageOf(cause).includes('no identity matched')) return undefined;
    throw new ManagerError('damaged', 'its age header is not valid', { cause });
  }
}
