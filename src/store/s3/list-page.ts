// The SDK takes about 20 ms of CPU time to parse a page of 1,000 objects, and a plan waits for dozens of pages in a row.
// So objects that are written plainly are cut from the answer first. The SDK still reads and checks all the rest.
import { Readable } from 'node:stream';
import {
  ListObjectsV2Command,
  type ListObjectsV2CommandInput,
  type ListObjectsV2CommandOutput,
} from '@aws-sdk/client-s3';
import type { S3Bucket } from './bucket.js';
import type { S3Request } from './errors.js';

export type ListPage = ListObjectsV2CommandOutput;
type Contents = NonNullable<ListPage['Contents']>;

const [OPEN, CLOSE] = ['<Contents>', '</Contents>'];
const KEY = /<Key>([^<&\r\n]+)<\/Key>/;
const SIZE = /<Size>(\d{1,15})<\/Size>/;
const TIME = /<LastModified>([\d-]{10}T[\d:]{8}(?:\.\d{3})?Z)<\/LastModified>/;

/** Of each object it gives the key, the size and the time. */
export async function listPage(
  bucket: S3Bucket,
  request: S3Request,
  input: ListObjectsV2CommandInput,
): Promise<ListPage> {
  const command = new ListObjectsV2Command(input);
  let cut: Contents | undefined;
  command.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const response = result.response as { body: Readable };
      const chunks: Buffer[] = [];
      for await (const chunk of response.body) chunks.push(chunk as Buffer);
      const whole = Buffer.concat(chunks);
      const parts = cutContents(whole.toString());
      cut = parts?.contents;
      response.body = Readable.from([parts ? Buffer.from(parts.rest) : whole], { objectMode: false });
      return result;
    },
    { step: 'deserialize', priority: 'low' },
  );
  const page = await bucket.send(request, command);
  return cut ? { ...page, Contents: cut } : page;
}

/** Undefined unless every object is plain: with no entity, CDATA, comment or attribute in what is read of it. */
function cutContents(xml: string): { contents: Contents; rest: string } | undefined {
  if (xml.includes('<!')) return undefined;
  const contents: Contents = [];
  const [head = '', ...items] = xml.split(OPEN);
  let rest = head;
  for (const item of items) {
    const end = item.indexOf(CLOSE);
    const fields = item.slice(0, Math.max(0, end));
    const [key, size, time] = [KEY.exec(fields)?.[1], SIZE.exec(fields)?.[1], TIME.exec(fields)?.[1]];
    const timeMs = Date.parse(time ?? '');
    if (!key || !size || Number.isNaN(timeMs)) return undefined;
    contents.push({ Key: key, Size: Number(size), LastModified: new Date(timeMs) });
    rest += item.slice(end + CLOSE.length);
  }
  return rest.includes('Contents') ? undefined : { contents, rest };
}
