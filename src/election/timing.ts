/**
 * CALL_TIMEOUT_MS + HEARTBEAT_MS <= LEASE_MS < PROMISE_MS. The first lets a leader outlast one lost
 * heartbeat. The second, with leases counted from when the request was sent, ends a lease before any
 * voter feels free to grant another, even where clocks run a tenth apart.
 */
export const HEARTBEAT_MS = 1000;
export const CALL_TIMEOUT_MS = 1000;
export const LEASE_MS = 2200;
export const PROMISE_MS = 2450;

/** Candidates wait this long for each name before theirs, so that they rarely split the vote. */
export const STAGGER_MS = 80;
/** A heartbeat's late reply still counts, and giving up on it would cost a starved host a new TLS handshake. */
export const HOLD_TIMEOUT_MS = 4000;
