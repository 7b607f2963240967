/** Settings that decide who a member is, who can reach it or whether a write is durable. Only the daemon sets them. */
export const RESERVED_VARIABLES: readonly string[] = [
  'ETCD_NAME',
  'ETCD_DATA_DIR',
  'ETCD_WAL_DIR',
  'ETCD_CONFIG_FILE',
  'ETCD_INITIAL_CLUSTER',
  'ETCD_INITIAL_CLUSTER_STATE',
  'ETCD_INITIAL_CLUSTER_TOKEN',
  'ETCD_FORCE_NEW_CLUSTER',
  'ETCD_DISCOVERY',
  'ETCD_DISCOVERY_SRV',
  'ETCD_DISCOVERY_TOKEN',
  'ETCD_DISCOVERY_ENDPOINTS',
  'ETCD_PROXY',
  'ETCD_INITIAL_ADVERTISE_PEER_URLS',
  'ETCD_ADVERTISE_CLIENT_URLS',
  'ETCD_LISTEN_PEER_URLS',
  'ETCD_LISTEN_CLIENT_URLS',
  'ETCD_STRICT_RECONFIG_CHECK',
  'ETCD_UNSAFE_NO_FSYNC',
  // Images often set this to a number, and etcd reads it as its --version switch.
  'ETCD_VERSION',
];

const EXPERIMENTAL = 'ETCD_EXPERIMENTAL_';

/** The experimental switches that became feature gates in 3.6. The other settings only lost their prefix. */
const FEATURE_GATES: Record<string, string> = {
  INITIAL_CORRUPT_CHECK: 'InitialCorruptCheck',
  COMPACT_HASH_CHECK_ENABLED: 'CompactHashCheck',
  STOP_GRPC_SERVICE_ON_DEFRAG: 'StopGRPCServiceOnDefrag',
  TXN_MODE_WRITE_WITH_SHARED_BUFFER: 'TxnModeWriteWithSharedBuffer',
  ENABLE_LEASE_CHECKPOINT: 'LeaseCheckpoint',
  ENABLE_LEASE_CHECKPOINT_PERSIST: 'LeaseCheckpointPersist',
};

/** The operator's variables that may reach etcd. An empty one is unset, as etcd itself sees it. */
export function allowedVariables(variables: Record<string, string>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(variables).filter(
      ([name, value]) =>
        /^ETCD_(?!MANAGER_)/.test(name) && !RESERVED_VARIABLES.includes(name) && value !== '',
    ),
  );
}

/**
 * Spells experimental settings as 3.6 and later do: 3.7 would drop the old names with only a warning.
 * Where both spellings are given, the new one wins.
 */
export function withCurrentNames(variables: Record<string, string>, minor: number): Record<string, string> {
  if (minor < 6) return variables;
  const current: Record<string, string> = {};
  const gates = new Map<string, string>();
  for (const [name, value] of Object.entries(variables)) {
    const setting = name.startsWith(EXPERIMENTAL) ? name.slice(EXPERIMENTAL.length) : undefined;
    const gate = setting && FEATURE_GATES[setting];
    if (gate) gates.set(gate, value);
    else if (!setting) current[name] = value;
    else if (!RESERVED_VARIABLES.includes(`ETCD_${setting}`)) current[`ETCD_${setting}`] ??= value;
  }
  for (const entry of variables.ETCD_FEATURE_GATES?.split(',') ?? []) {
    const [gate, value = ''] = entry.split('=').map((part) => part.trim());
    if (gate) gates.set(gate, value);
  }
  if (gates.size > 0) current.ETCD_FEATURE_GATES = [...gates].map((pair) => pair.join('=')).join(',');
  return current;
}
