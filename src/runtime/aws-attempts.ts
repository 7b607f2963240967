import { channel } from 'node:diagnostics_channel';

/** `rejected` is an ordinary answer, such as a missing key or a condition that did not hold. */
export const AWS_RESULTS = ['ok', 'rejected', 'denied', 'throttled', 'failed'] as const;

export interface AwsAttempt {
  service: string;
  operation: string;
  result: (typeof AWS_RESULTS)[number];
  durationMs: number;
}

type Middleware = <Input, Output>(
  next: (input: Input) => Promise<Output>,
  context: { commandName?: string },
) => (input: Input) => Promise<Output>;

interface AwsClient {
  middlewareStack: { add(middleware: Middleware, options: { step: 'deserialize'; priority: 'high' }): void };
}

export const AWS_DENIED = /^(UnauthorizedOperation|AccessDenied(Exception)?)$/;
export const AWS_THROTTLED =
  /^(RequestLimitExceeded|Throttling(Exception)?|PriorRequestNotComplete|SlowDown)$/;

const attempts = channel('etcd-manager:aws-attempt');

/** Returns a function that ends the subscription. */
export function onAwsAttempt(listener: (attempt: AwsAttempt) => void): () => void {
  const relay = (message: unknown): void => listener(message as AwsAttempt);
  attempts.subscribe(relay);
  return () => attempts.unsubscribe(relay);
}

/** Tells of every request that the client sends, the SDK's own retries included. */
export function withAttemptsTold<Client extends AwsClient>(service: string, client: Client): Client {
  const tell: Middleware = (next, context) => async (input) => {
    const startMs = performance.now();
    let result: AwsAttempt['result'] = 'ok';
    try {
      return await next(input);
    } catch (error) {
      result = resultOf(error);
      throw error;
    } finally {
      const operation = context.commandName?.replace(/Command$/, '') ?? '';
      attempts.publish({ service, operation, result, durationMs: performance.now() - startMs });
    }
  };
  client.middlewareStack.add(tell, { step: 'deserialize', priority: 'high' });
  return client;
}

function resultOf(error: unknown): AwsAttempt['result'] {
  const { name, $metadata } = error as Error & { $metadata?: { httpStatusCode?: number } };
  const status = $metadata?.httpStatusCode ?? 0;
  if (AWS_THROTTLED.test(name) || status === 429) return 'throttled';
  if (AWS_DENIED.test(name) || status === 401 || status === 403) return 'denied';
  return status >= 300 && status < 500 ? 'rejected' : 'failed';
}
