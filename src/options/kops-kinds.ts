import * as z from 'zod';
import { PROVIDERS_WE_LACK, VOLUME_PROVIDERS } from '../clouds/open.js';
import { specProblem } from '../cluster/spec.js';
import { invalid, messageOf } from '../runtime/errors.js';
import { parseJson } from '../runtime/json.js';
import { host, safeName } from './address-kinds.js';
import { oneOf, parseValue, typedVersion, type ValueKind } from './value-kinds.js';

const provider = oneOf(...VOLUME_PROVIDERS);

export const volumeProvider: ValueKind<string> = {
  ...provider,
  parse(text) {
    if (!PROVIDERS_WE_LACK.includes(text.toLowerCase())) return provider.parse(text);
    throw invalid(
      "is a provider of kOps' etcd-manager that this one does not have",
      'mount the disk yourself, and use --volume-provider=external with --peers',
    );
  },
};

export const openstackOnly: ValueKind<never> = {
  placeholder: 'CIDR',
  parse() {
    throw invalid(
      'is for the openstack provider, which this etcd-manager does not have',
      'leave the option out',
    );
  },
};

const staticConfigSchema = z.object({
  etcdVersion: z.string(),
  nodes: z.array(z.object({ id: z.string(), ip: z.array(z.string()).default([]) })),
});
type StaticConfig = z.infer<typeof staticConfigSchema>;

export const staticConfig: ValueKind<StaticConfig> = {
  placeholder: 'JSON',
  parse(text) {
    try {
      const config = parseJson(staticConfigSchema, text, 'it');
      const problem = specProblem({ memberCount: config.nodes.length, etcdVersion: config.etcdVersion });
      if (problem) throw invalid(problem);
      const nodes = config.nodes.map((node) => ({
        id: parseValue(safeName, node.id, 'id'),
        ip: node.ip.map((address) => parseValue(host, address, 'ip')),
      }));
      if (new Set(nodes.map((node) => node.id)).size < nodes.length) throw invalid('two nodes have one id');
      return { etcdVersion: parseValue(typedVersion, config.etcdVersion, 'etcdVersion'), nodes };
    } catch (error) {
      throw invalid(
        `cannot be used: ${messageOf(error)}`,
        'give the JSON itself, as in {"etcdVersion":"3.5.16","nodes":[{"id":"etcd-a","ip":["10.0.0.1"]}]}',
      );
    }
  },
};
