// The shape of the status. proto/etcdmanager/v1/status.proto says what each field means.
import type { BackupStatus, JournalStatus } from './archive.js';
import type { Health } from './health.js';
import type { PendingWork } from './maintenance.js';
import type { Outcome } from './operations/entry.js';
import type { OperationProgress } from './operations/kind.js';
import type { ClusterSpec } from './spec.js';
import type { StoreOwner } from './store-dispute.js';
import type { HashCheckStatus, MemberUpkeepStatus } from './member-warnings.js';

export interface Status {
  clusterName: string;
  health: Health;
  summary: string;
  leader: string;
  waitingFor: string;
  advice: string[];
  warnings: string[];
  spec: ClusterSpec | undefined;
  members: MemberStatus[];
  operation: OperationStatus | undefined;
  paused: boolean;
  store: { url: string; reachable: boolean; error: string; owner: StoreOwner } | undefined;
  epoch: number;
  term: number;
  revision: bigint;
  answeredBy: string;
  pending: PendingWork[];
  backups: BackupStatus | undefined;
  journal: JournalStatus | undefined;
  hashCheck: HashCheckStatus | undefined;
  lastOutcome: OutcomeStatus | undefined;
  outcomes: OutcomeStatus[];
}

export type OutcomeStatus = Pick<Outcome, 'id' | 'kind' | 'result' | 'message' | 'advice'> & {
  finished: string;
};

export interface MemberStatus extends MemberUpkeepStatus {
  name: string;
  role: 'voter' | 'learner' | 'none';
  healthy: boolean;
  etcdVersion: string;
  state: string;
  endpoint: string;
  etcdLeader: boolean;
  revision: bigint;
  dbSizeBytes: number;
  dbInUseBytes: number;
  certificateExpiry: string;
  zone: string;
  daemonVersion: string;
  clientUrls: string[];
  setAside: { name: string; time: string; sizeBytes: number }[];
  canStop: boolean;
  cannotStopReason: string;
}

export interface OperationStatus extends Pick<OperationProgress, 'phase' | 'description' | 'cancellable'> {
  id: string;
  kind: string;
  started: string;
  by: string;
  doneBytes: number;
  totalBytes: number;
}
