// What the SDK talks to: IAM, throttling, lost replies and a record of calls, in front of EC2 and Route 53.
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { text } from 'node:stream/consumers';
import { askMoto, type Reply } from './moto.js';
import { ec2Error, type StrictEc2 } from './strict-ec2.js';

/** All that kOps' policy allows its etcd-manager in EC2. */
export const KOPS_ACTIONS = ['ec2:DescribeVolumes', 'ec2:DescribeInstances', 'ec2:AttachVolume'];

export async function serve(address: string, listener: RequestListener) {
  const server = createServer(listener).listen(0, address);
  await once(server, 'listening');
  return {
    url: `http://${address}:${server.address().port}`,
    close: () => server.close().closeAllConnections(),
  };
}

function route53Error(code: string, message: string, status = 400): Reply {
  const error = `<Error><Type>Sender</Type><Code>${code}</Code><Message>${message}</Message></Error>`;
  return { status, body: `<ErrorResponse>${error}</ErrorResponse>` };
}

export class Front {
  /** Every call that arrived, as its IAM action and the access key that signed it. */
  readonly calls: { action: string; caller: string; region: string }[] = [];
  allowed = new Set(KOPS_ACTIONS);
  throttled = false;
  readonly #faults: { action: string; fault: (apply: () => Promise<Reply>) => Promise<Reply | undefined> }[] =
    [];

  constructor(private readonly ec2: StrictEc2) {}

  count(action: string): number {
    return this.calls.filter((call) => call.action.startsWith(action)).length;
  }

  /** The next such call takes effect, and then its connection drops. */
  loseReply(action: string): void {
    this.#faults.push({ action, fault: (apply) => apply().then(() => undefined) });
  }

  /** The next such call fails with this code and has no effect. */
  refuseOnce(action: string, code: string, status = 400): void {
    const error = action.startsWith('ec2:') ? ec2Error : route53Error;
    this.#faults.push({ action, fault: async () => error(code, 'refused by the test', status) });
  }

  /** Something else happens just before the next such call arrives. */
  precede(action: string, event: () => Promise<unknown>): void {
    this.#faults.push({ action, fault: (apply) => event().then(apply) });
  }

  readonly listener: RequestListener = async (request, response) => {
    const reply = await text(request)
      .then((body) => this.#answer(request, body))
      .catch((error) => ec2Error('InternalError', String(error).replace(/[<&]/g, ' '), 500));
    if (reply) response.writeHead(reply.status, { 'content-type': 'text/xml' }).end(reply.body);
    else response.destroy();
  };

  async #answer({ method, url, headers }, body: string): Promise<Reply | undefined> {
    const [, caller, region, service] = /Credential=([^/]+)\/\d+\/([^/]+)\/([^/]+)/.exec(
      headers.authorization,
    );
    const form = new URLSearchParams(body);
    const isEc2 = service === 'ec2';
    const action = isEc2
      ? `ec2:${form.get('Action')}`
      : `route53:${method === 'GET' ? 'List' : 'Change'}ResourceRecordSets`;
    this.calls.push({ action, caller, region });
    if (this.throttled) {
      return isEc2
        ? ec2Error('RequestLimitExceeded', 'Request limit exceeded.', 503)
        : route53Error('Throttling', 'Rate exceeded');
    }
    if (!this.allowed.has(action)) {
      return isEc2
        ? ec2Error('UnauthorizedOperation', 'You are not authorized to perform this operation.', 403)
        : route53Error('AccessDenied', 'User is not authorized', 403);
    }
    const apply = () => (isEc2 ? this.ec2.answer(form) : askMoto(service, method, url, body));
    const index = this.#faults.findIndex((each) => each.action === action);
    return index < 0 ? apply() : this.#faults.splice(index, 1)[0].fault(apply);
  }
}
