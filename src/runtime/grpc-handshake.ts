import type { Socket } from 'node:net';
import { ChannelCredentials, type experimental } from '@grpc/grpc-js';

type ConnectorArguments = Parameters<ChannelCredentials['_createSecureConnector']>;

/**
 * Credentials whose channel hangs up, as it closes, on a server that accepted it and never spoke.
 * grpc-js would keep that socket open, so each attempt on a frozen process would cost a descriptor.
 */
export class HangingUp extends ChannelCredentials {
  constructor(private readonly inner: ChannelCredentials) {
    super();
  }

  _isSecure(): boolean {
    return this.inner._isSecure();
  }

  _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  _createSecureConnector(...args: ConnectorArguments): experimental.SecureConnector {
    const connector = this.inner._createSecureConnector(...args);
    let latest: Socket | undefined;
    let closed = false;
    return {
      waitForReady: () => connector.waitForReady(),
      getCallCredentials: () => connector.getCallCredentials(),
      connect(socket) {
        latest = socket;
        return closed ? Promise.reject(new Error('the channel was closed')) : connector.connect(socket);
      },
      destroy() {
        closed = true;
        if (latest?.bytesRead === 0) latest.destroy();
        connector.destroy();
      },
    };
  }
}
