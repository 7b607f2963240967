import type {
  DiffKeysReply,
  DiffKeysRequest,
  GetKeyReply,
  GetKeyRequest,
  KeyDifference,
} from '../../generated/etcdmanager/v1/backup.js';
import { invalid, ManagerError } from '../../runtime/errors.js';
import { quotedKey } from '../../snapshot/key-text.js';
import { diff, getKey } from '../../snapshot/keys.js';
import { findTarget, withTarget, type BackupTools } from './open-target.js';
import type { Requester } from './replies.js';

const KEYS_PER_REPLY = 500;

export async function getKeyAt(
  tools: BackupTools,
  { target, key }: GetKeyRequest,
  caller: Requester<GetKeyReply>,
): Promise<void> {
  if (key.length === 0) throw invalid('the key is empty', 'give a whole key');
  await withTarget(await findTarget(tools, target, caller), async (opened) => {
    const entry = await getKey(opened, key);
    if (!entry) {
      const message = `${opened.resolved.description} has no key ${quotedKey(key)}`;
      throw new ManagerError('not-found', message, {
        hint: '`etcd-manager-ctl backup log KEY` shows when it was written and deleted',
      });
    }
    await caller.send({ found: { ...entry, at: opened.resolved } });
  });
}

export async function diffKeys(
  tools: BackupTools,
  request: DiffKeysRequest,
  caller: Requester<DiffKeysReply>,
): Promise<void> {
  const openFrom = await findTarget(tools, request.from, caller);
  const openTo = await findTarget(tools, request.to, caller);
  await withTarget(openFrom, (from) =>
    withTarget(openTo, async (to) => {
      caller.step('comparing keys');
      await caller.send({ sides: { from: from.resolved, to: to.resolved } });
      const keys: KeyDifference[] = [];
      const flush = (): Promise<void> => caller.send({ differences: { keys: keys.splice(0) } });
      for await (const { kind, key } of diff(from, to, { prefix: request.prefix, signal: caller.signal })) {
        // A copy, since the key is a view of a whole page of values.
        if (keys.push({ change: kind, key: Buffer.from(key) }) === KEYS_PER_REPLY) await flush();
      }
      await flush();
    }),
  );
}
