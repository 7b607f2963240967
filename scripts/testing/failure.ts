// Repeats each failure in the run's summary, since a CI service may keep only the end of the output.
import { stripVTControlCharacters } from 'node:util';

export interface Failure {
  title: string;
  message: string;
  /** The first lines of the stack that are in this project. */
  frames: string[];
}

const FRAMES = 3;
const CAUSES = 3;
const MESSAGE_CHARS = 1500;
/** For all messages together. */
const SUMMARY_CHARS = 10_000;

/** `diff` is mocha's, since chai's message abridges what was compared. */
export function failureOf(title: string, error: Error, diff = ''): Failure {
  const changes = stripVTControlCharacters(diff)
    .split('\n')
    .filter((line) => /^\s*[+-]/.test(line));
  const causes: string[] = [];
  for (let { cause } = error; cause instanceof Error && causes.length < CAUSES; { cause } = cause)
    causes.push(`caused by ${cause.name}: ${cause.message}`);
  const frames = (error.stack?.match(/^ +at .*/gm) ?? []).filter((line) => !/node:|node_modules/.test(line));
  return {
    title,
    message: [`${error.name}: ${error.message}`, ...changes, ...causes].join('\n'),
    frames: frames.slice(0, FRAMES).map((line) => line.trim().replace(`${process.cwd()}/`, '')),
  };
}

/** A long message loses its middle: it begins with what failed, and ends with the cause. */
function abridge(message: string, limit: number): string {
  const text = stripVTControlCharacters(message).replace(/\s+/g, ' ').trim();
  if (text.length <= limit) return text;
  const tail = Math.floor(limit / 3);
  return `${text.slice(0, limit - tail)} … ${text.slice(text.length - tail)}`;
}

export function failureLines(failures: Failure[]): string[] {
  const limit = Math.min(MESSAGE_CHARS, Math.floor(SUMMARY_CHARS / failures.length));
  return failures.flatMap(({ title, message, frames }) => [
    title,
    ...[abridge(message, limit), ...frames].filter(Boolean).map((line) => `    ${line}`),
  ]);
}
