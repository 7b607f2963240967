import prettyBytes from 'pretty-bytes';
import { countOf } from '../../cluster/phrases.js';
import type { UsageLists, UsageReport, UsageRow } from '../../generated/etcdmanager/v1/kubernetes.js';
import { paragraph, sections, table } from './layout.js';
import type { Style } from './output.js';

export function usageLines(usage: UsageReport, style: Style): string[] {
  const { at, stored, written, writtenFrom, writtenTo, databaseBytes, inUseBytes = 0 } = usage;
  const sum = ({ count, sizeBytes }: UsageLists, noun: string): string =>
    `${countOf(count, noun)}, ${prettyBytes(sizeBytes)}`;
  const file =
    databaseBytes === undefined
      ? ''
      : `. The database file is ${prettyBytes(databaseBytes)}, of which ${prettyBytes(Math.max(0, databaseBytes - inUseBytes))} is free. It also holds old versions, until they are compacted.`;
  return sections(
    stored ? paragraph(`Stored in ${at?.description}: ${sum(stored, 'key')}${file}`, style) : [],
    ...tables(stored, 'OBJECTS', style),
    paragraph(
      written
        ? `Written from ${writtenFrom} to ${writtenTo}: ${sum(written, 'write')}`
        : 'The journal holds no writes of that time.',
      style,
    ),
    ...tables(written, 'WRITES', style),
  );
}

function tables(lists: UsageLists | undefined, counted: 'OBJECTS' | 'WRITES', style: Style): string[][] {
  if (!lists) return [];
  // A name that is wrapped cannot be copied.
  const of = (head: string[], rows: string[][]): string[] =>
    rows.length > 0 ? table(head, rows, { ...style, columns: Infinity }) : [];
  const cells = ({ sizeBytes, count, name }: UsageRow): string[] => [
    prettyBytes(sizeBytes),
    String(count),
    name,
  ];
  const writes = <T>(cell: T): T[] => (counted === 'WRITES' ? [cell] : []);
  return [
    of(['SIZE', counted, 'RESOURCE'], lists.resources.map(cells)),
    of(['SIZE', counted, 'NAMESPACE'], lists.namespaces.map(cells)),
    of(
      ['SIZE', ...writes(counted), 'MANAGER', 'OBJECT'],
      lists.objects.map((row) => [
        prettyBytes(row.sizeBytes),
        ...writes(String(row.count)),
        row.manager || '-',
        row.name,
      ]),
    ),
  ];
}
