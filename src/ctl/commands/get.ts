import { defineCommand } from '../command.js';
import { existingSpec, openKopsStore, specText } from '../kops-output.js';

export const get = defineCommand({
  name: 'get',
  summary: 'Show the spec: the member count and the etcd version',
  examples: ['get --backup-store s3://bucket/main'],
  async run(context) {
    context.output.report(await existingSpec(await openKopsStore(context)), (spec) => [specText(spec)]);
  },
});
