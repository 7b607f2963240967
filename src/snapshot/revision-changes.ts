export interface KeyEvent {
  key: Buffer;
  /** Undefined for a delete. */
  value: Buffer | undefined;
  /** 0 for none. */
  lease: bigint;
  /** As the lease was granted. A watch does not say, so it is 0 until `LeaseTtls` fills it in. */
  ttlSeconds: number;
}

/** All that one revision did, in etcd's order. Nothing ever splits it. */
export interface RevisionChange<Event extends KeyEvent = KeyEvent> {
  revision: bigint;
  receivedMs: number;
  events: Event[];
}

/** An event costs about this much memory beyond its key and value. */
const EVENT_OVERHEAD_BYTES = 200;

export function weightBytes({ events }: RevisionChange): number {
  return (
    events.reduce((sum, { key, value }) => sum + key.length + (value?.length ?? 0), 0) +
    events.length * EVENT_OVERHEAD_BYTES
  );
}
