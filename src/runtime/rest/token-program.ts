// Prints one access token as JSON, and ends. Usage: token-program Google|Azure SCOPE
import { egressAgents } from '../egress.js';
import { explain } from '../errors.js';
import type { Maker } from './tokens.js';

const LIBRARIES = {
  Google: async () => (await import('./google-token.js')).googleToken,
  Azure: async () => (await import('./azure-token.js')).azureToken,
};

try {
  const [maker, scope] = process.argv.slice(2) as [Maker, string];
  // The libraries' own rules would send calls to the metadata service through the proxy, and know no CIDR ranges.
  const proxies = Object.entries(process.env).filter(([name]) => /^(https?|all|no)_proxy$/i.test(name));
  const { httpsAgent } = egressAgents(process.env, { keepAlive: false });
  for (const [name] of proxies) Reflect.deleteProperty(process.env, name);
  const ask = (await LIBRARIES[maker]())(httpsAgent);
  // On an operator's machine, Azure's library runs the Azure CLI, which needs them.
  if (maker === 'Azure') Object.assign(process.env, Object.fromEntries(proxies));
  process.stdout.write(`\n${JSON.stringify(await ask(scope))}`, () => process.exit(0));
} catch (error) {
  process.stderr.write(explain(error), () => process.exit(1));
}
