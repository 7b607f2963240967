/** The answer to a question about the world. An error or a timeout is `unknown`, never `no`. */
export type Known<T> = { is: 'yes'; value: T } | { is: 'no' } | { is: 'unknown'; reason: string };

export const no = { is: 'no' } as const;

export function yes<T>(value: T): Known<T> {
  return { is: 'yes', value };
}

export function unknown(reason: string): Known<never> {
  return { is: 'unknown', reason };
}

export function valueOf<T>(known: Known<T>): T | undefined {
  return known.is === 'yes' ? known.value : undefined;
}
