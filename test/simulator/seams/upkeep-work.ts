import type { RotationStep } from '../../../src/cluster/operations/rotate-ca/state.js';
import type { AuthorityFacts } from '../../../src/cluster/upkeep-facts.js';
import type { UpkeepWork } from '../../../src/member/data-work.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { Life } from './life.js';

/** One CA stands for all three: the one that etcd's peers check. */
export const FIRST_AUTHORITY: AuthorityFacts = {
  name: 'etcd-peers-ca',
  trusted: ['first-ca'],
  signer: 'first-ca',
  oldClients: [],
};

export class SimulatedUpkeep implements UpkeepWork {
  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly life: Life,
  ) {}

  betweenBackups<T>(task: () => Promise<T>): Promise<T> {
    return this.life.later(this.world.chance.spread(1, 1500), task);
  }

  requireDisk(): Promise<void> {
    return this.life.later(1, () => {});
  }

  renewCertificates(): Promise<void> {
    return this.life.effect('renewing certificates', 50, () => {});
  }

  rotateAuthorities(rotationId: string, change: RotationStep): Promise<void> {
    const { world, host } = this;
    return this.life.effect(`changing its CAs: ${change.step}`, world.chance.between(10, 200), () => {
      host.authority = { ...host.authority, ...this.#changed(rotationId, change) };
      host.daemon.etcd.checkSettings();
      world.raft.stir();
      world.stewardship.authorityChanged(host);
    });
  }

  #changed(rotationId: string, change: RotationStep): Partial<AuthorityFacts> {
    const { trusted, signer, next } = this.host.authority;
    if (change.step === 'make')
      return next?.rotationId === rotationId
        ? {}
        : { next: { fingerprint: this.world.chance.token(), rotationId } };
    if (change.step === 'abandon')
      return {
        next: undefined,
        trusted: trusted.filter((each) => each === signer || each !== next?.fingerprint),
      };
    const [{ fingerprint }] = change.successors;
    const holds = ({ authority }: Host) =>
      [authority.signer, authority.next?.fingerprint].includes(fingerprint);
    const source = this.world.hosts.find(({ name }) => name === change.from);
    if (!holds(this.host) && !(source.daemon && holds(source)))
      throw new ManagerError('unavailable', `${change.from} does not give the new CA`);
    const both = [...new Set([...trusted, fingerprint])];
    if (change.step === 'trust')
      return { trusted: both, next: signer === fingerprint ? next : { fingerprint, rotationId } };
    return { trusted: change.step === 'drop' ? [fingerprint] : both, signer: fingerprint, next: undefined };
  }
}
