import * as z from 'zod';
import { ManagerError } from '../../runtime/errors.js';
import { parseJson } from '../../runtime/json.js';
import type { HostSystem } from '../../volumes/host-system.js';

/** The numbering of Amazon's own network scripts, so that both can set up the same interface. */
const FIRST_TABLE = 10_000;

export interface Link {
  mac: string;
  address: string;
  deviceIndex: number;
}

const linksSchema = z.array(
  z.object({
    ifname: z.string(),
    address: z.string().optional(),
    addr_info: z.array(z.object({ local: z.string().optional() })),
  }),
);

/**
 * Brings up a second interface's address. A VPC drops packets that leave by another interface than their
 * source's, so the address gets a routing table of its own. Whatever is already set up is left as it is.
 */
export async function configureLink(
  host: HostSystem,
  { mac, address, deviceIndex }: Link,
  subnet: string,
): Promise<void> {
  const ip = (...args: string[]): Promise<string> => host.run('ip', ...args);
  const links = parseJson(linksSchema, await ip('-json', 'address'), 'the output of "ip address"');
  const link = links.find((each) => each.address === mac.toLowerCase());
  if (!link)
    throw new ManagerError('not-found', `the network interface with the MAC address ${mac} has not appeared`);

  const [network = '', prefixLength] = subnet.split('/');
  const router = network.replace(/\d+$/, (last) => String(Number(last) + 1));
  const table = String(FIRST_TABLE + deviceIndex);
  await ip('link', 'set', 'dev', link.ifname, 'up');
  if (!link.addr_info.some(({ local }) => local === address)) {
    await ip('address', 'add', `${address}/${prefixLength}`, 'dev', link.ifname, 'noprefixroute');
  }
  await ip('route', 'replace', subnet, 'dev', link.ifname, 'table', table);
  await ip('route', 'replace', 'default', 'via', router, 'dev', link.ifname, 'table', table);
  if (!(await ip('rule', 'list', 'from', address)).trim()) {
    await ip('rule', 'add', 'from', address, 'table', table, 'priority', table);
  }
}
