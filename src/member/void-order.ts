import { ManagerError } from '../runtime/errors.js';

/** The refusal of an order whose grounds have changed since the leader looked. */
export function changed(how: string): ManagerError {
  return new ManagerError('refused', `the order no longer applies: ${how}`);
}
