type Tags = Record<string, string>;

/** The network interface that goes wherever this volume goes. */
export function interfaceIdOf(tags: Tags): string | undefined {
  return read(tags, 'network-interface-id');
}

/** The Elastic IP that goes wherever this volume goes. */
export function allocationIdOf(tags: Tags): string | undefined {
  return read(tags, 'eip-allocation-id');
}

function read(tags: Tags, key: string): string | undefined {
  return (tags[`etcd-manager/${key}`] ?? tags[`kube-aws:etcd:${key}`])?.trim() || undefined;
}
