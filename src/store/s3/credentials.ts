import { type DefaultProviderInit, defaultProvider } from '@aws-sdk/credential-provider-node';
import { silentLog } from '../../runtime/log.js';

/**
 * The SDK's search for credentials, by this store's variables. Left alone it reads the process's, and would
 * sign for one store with another's keys. Only the role of the instance or the container is every store's.
 */
export function credentialSearch(
  env: NodeJS.ProcessEnv,
): (client: DefaultProviderInit) => ReturnType<typeof defaultProvider> {
  const folder = `${env.HOME || '~'}/.aws`;
  return (client) =>
    defaultProvider({
      ...client,
      // Naming one is what makes it pass over the process's keys.
      profile: env.AWS_PROFILE || 'default',
      filepath: env.AWS_SHARED_CREDENTIALS_FILE || `${folder}/credentials`,
      configFilepath: env.AWS_CONFIG_FILE || `${folder}/config`,
      webIdentityTokenFile: env.AWS_WEB_IDENTITY_TOKEN_FILE ?? '',
      roleArn: env.AWS_ROLE_ARN ?? '',
      ...(env.AWS_ROLE_SESSION_NAME && { roleSessionName: env.AWS_ROLE_SESSION_NAME }),
      // It would warn of those keys.
      logger: silentLog,
    });
}
