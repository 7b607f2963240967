import { expect } from 'chai';
import type { TestCluster } from './cluster.js';
import { until } from './until.js';

/** Waits until `etcd-manager-ctl status` exits with the code and says each of the texts. */
export async function untilShown(cluster: TestCluster, code: number, ...texts: string[]): Promise<void> {
  const shows = async () => {
    const shown = await cluster.shown();
    expect(shown.code, shown.stdout).to.equal(code);
    for (const text of texts) expect(shown.stdout).to.include(text);
    return true;
  };
  await until(`status to show ${texts.join(', ')}`, shows, { everyMs: 1000 });
}
