import { pass } from '../../verdict.js';
import type { OperationKind } from '../kind.js';
import { isCopyVerified } from './following.js';
import { proposeAbort, proposeImport, type ImportRequest } from './request.js';
import { continueImport } from './rules.js';
import { describeImport, importSchema, isPastReturn, shownIdOf, type Import } from './state.js';

export const IMPORT: OperationKind<Import, ImportRequest> = {
  kind: 'import',
  schema: importSchema,
  scope: 'cluster',
  excludes: ['cluster', 'members', 'keys'],
  propose: proposeImport,
  steps: {
    // While the copy follows, its waits come only after repair, so that repair goes on.
    despitePause(cluster, state) {
      const verdict = continueImport(cluster, state);
      return verdict.kind === 'wait' && state.phase === 'following' ? pass : verdict;
    },
    afterRepair: continueImport,
  },
  progress(state, cluster) {
    const { phase, cutover } = state;
    const isAbandoned = phase === 'abandoned';
    // `following` means that the copy has caught up and matches, so that a cut-over may begin.
    const whileFollowing = cutover
      ? 'cutting-over'
      : isCopyVerified(cluster, state)
        ? 'following'
        : 'catching-up';
    return {
      id: shownIdOf(state),
      phase: phase === 'following' ? whileFollowing : phase,
      description: isAbandoned
        ? 'keeping clients away from the data of an unfinished import'
        : describeImport(state),
      cancellable: !isAbandoned && !isPastReturn(state, cluster.record?.token),
      isHidden: isAbandoned,
      outage: 'clients are shut out',
    };
  },
  cancel: (cluster, { phase }) => (phase === 'abandoned' ? undefined : proposeAbort(cluster)),
};
