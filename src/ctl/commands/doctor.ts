import { countOf } from '../../cluster/phrases.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit-status.js';
import { labelled, paragraph, sections } from '../output/layout.js';

export const doctor = defineCommand({
  name: 'doctor',
  summary: 'Check this host, the store and the peers; name each fix',
  details:
    "Run it on a member's host as the daemon's user; elsewhere it leaves out the checks of the host. " +
    'The exit status is 1 if a check fails, and 3 if there are only warnings.',
  examples: ['doctor', 'doctor --cluster-name etcd-events -o json'],
  async run(context) {
    const checks = await (await import('../doctor/examination.js')).examine(context);
    const count = (result: string): number => checks.filter((check) => check.result === result).length;
    context.output.report({ checks }, (safe, style) => {
      const { green, yellow, red, dim } = style.colours;
      const paints = { ok: green, warning: yellow, failed: red, skipped: dim };
      const rows = safe.checks.flatMap(({ check, result, detail, fix }): [string, string][] => [
        [`${result.padEnd(8)}${check}`, detail],
        ['', fix && `Fix: ${fix}`],
      ]);
      const tally = Object.keys(paints)
        .filter(count)
        .map((result) =>
          result === 'warning' ? countOf(count(result), result) : `${count(result)} ${result}`,
        );
      return sections(
        labelled(rows, style).map((line) =>
          line.replace(/^\w+/, (word) => paints[word as keyof typeof paints](word)),
        ),
        paragraph(tally.join(', '), style),
      );
    });
    if (count('failed') > 0) return EXIT.failed;
    return count('warning') > 0 ? EXIT.degraded : EXIT.done;
  },
});
