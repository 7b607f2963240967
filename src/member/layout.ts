import path from 'node:path';

/** Where things are on a volume. All but `etcd-manager/` is where kOps' etcd-manager has it. */
export class Layout {
  readonly stateFile: string;
  readonly dataRoot: string;
  readonly trashRoot: string;
  readonly ownDir: string;
  readonly diskFile: string;
  readonly recordFile: string;
  readonly peersFile: string;
  /** For files that may be deleted whenever no job runs. */
  readonly workDir: string;
  readonly stagedRoot: string;

  constructor(readonly baseDir: string) {
    this.stateFile = path.join(baseDir, 'state');
    this.dataRoot = path.join(baseDir, 'data');
    this.trashRoot = path.join(baseDir, 'data-trashcan');
    this.ownDir = path.join(baseDir, 'etcd-manager');
    this.diskFile = path.join(this.ownDir, 'disk.json');
    this.recordFile = path.join(this.ownDir, 'record.json');
    this.peersFile = path.join(this.ownDir, 'peers.json');
    this.workDir = path.join(this.ownDir, 'work');
    this.stagedRoot = path.join(this.ownDir, 'staged');
  }

  dataDir(token: string): string {
    return path.join(this.dataRoot, token);
  }

  stagedDir(token: string): string {
    return path.join(this.stagedRoot, token);
  }

  pkiDir(token: string): string {
    return path.join(this.baseDir, 'pki', token);
  }
}
