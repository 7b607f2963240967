/** A multiple of 256 KiB, as Cloud Storage requires. Azure takes 50,000 of them, which is 390 GiB. */
const PART_BYTES = 8 * 1024 * 1024;

export interface Part {
  offset: number;
  content: Buffer;
  isLast: boolean;
}

/** Cuts a stream into parts. They share one buffer, so each is valid only until the next is asked for. */
export async function* partsOf(body: AsyncIterable<Buffer>): AsyncGenerator<Part> {
  const buffer = Buffer.allocUnsafe(PART_BYTES);
  let [offset, filled] = [0, 0];
  for await (const chunk of body) {
    for (let taken = 0; taken < chunk.length;) {
      if (filled === PART_BYTES) {
        yield { offset, content: buffer, isLast: false };
        [offset, filled] = [offset + PART_BYTES, 0];
      }
      const copied = chunk.copy(buffer, filled, taken);
      [taken, filled] = [taken + copied, filled + copied];
    }
  }
  yield { offset, content: buffer.subarray(0, filled), isLast: true };
}
