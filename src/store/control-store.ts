import type { ObjectStore } from './object-store.js';

/** The small objects under `control/`: the record, the spec, commands and the heartbeat. They change by compare-and-swap. */
export type ControlStore = Pick<ObjectStore, 'url' | 'get' | 'put' | 'list' | 'delete'>;
