import { ManagerError } from '../../runtime/errors.js';
import type { Observation } from '../observation.js';
import { summarise } from '../operation.js';
import type { Proposal } from '../verdict.js';

export function proposeCancel({ record }: Observation): Proposal {
  const operation = record?.operation;
  if (!operation) return { summary: 'no operation is running', steps: [], warnings: [] };
  throw new ManagerError('refused', `${summarise(operation).description} cannot be cancelled`, {
    hint: '`etcd-manager-ctl pause` holds it',
  });
}
