import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { parse } from 'yaml';
import { COMMANDS } from '../../../src/ctl/command-list.js';
import { GLOBAL_OPTIONS } from '../../../src/ctl/global-options.js';
import { Metrics } from '../../../src/daemon/monitoring/metrics.js';
import { OPTIONS } from '../../../src/daemon/settings/option-table.js';

const read = (file) => readFileSync(file, 'utf8');
const METRICS = new Metrics('etcd').registry.getMetricsAsArray().map(({ name }) => name);

const metricsIn = (file) => [
  ...new Set(
    read(file)
      .match(/\b(etcd_manager|process)_\w+/g)
      .map((name) => name.replace(/_bucket$/, '')),
  ),
];

function anchorsOf(file) {
  return [...read(file).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

describe('the monitoring documents', () => {
  it('list every metric, and no other', () => {
    expect(metricsIn('docs/monitoring.md')).to.have.members(METRICS);
  });

  for (const file of ['monitoring/alerts.yaml', 'monitoring/dashboard.json', 'docs/runbook.md']) {
    it(`name only metrics that exist, in ${file}`, () => expect(METRICS).to.include.members(metricsIn(file)));
  }

  it('link each alert to a section of the runbook, and each section to an alert', () => {
    const { groups } = parse(read('monitoring/alerts.yaml'));
    const links = groups.flatMap(({ rules }) => rules.map(({ annotations }) => annotations.runbook));
    const [, ...sections] = anchorsOf('docs/runbook.md');
    expect([...new Set(links)]).to.have.members(sections.map((anchor) => `docs/runbook.md#${anchor}`));
  });

  for (const file of ['docs/runbook.md', 'docs/monitoring.md']) {
    it(`have links that lead somewhere, in ${file}`, () => {
      for (const [, target, anchor] of read(file).matchAll(/\]\(([^#)]*)#?([^)]*)\)/g)) {
        const linked = target ? path.join('docs', target) : file;
        expect(read(linked)).not.to.be.empty;
        if (anchor) expect(anchorsOf(linked), linked).to.include(anchor);
      }
    });
  }

  it('give only commands that exist, with their own options', () => {
    const lines = [...read('docs/runbook.md').matchAll(/etcd-manager-ctl ([^`#\n]+)/g)].map(
      ([, line]) => line,
    );
    expect(lines).to.have.length.above(20);
    for (const line of lines) {
      const command = COMMANDS.find(({ name }) => `${line} `.startsWith(`${name} `));
      expect(command, line).to.be.an('object');
      const named = [...line.matchAll(/ --([a-z-]+)/g)].map(([, name]) => name);
      expect(Object.keys({ ...GLOBAL_OPTIONS, ...command.options }), line).to.include.members(named);
    }
  });

  it("name only the daemon's own options", () => {
    const named = [...read('docs/monitoring.md').matchAll(/[` ]--([a-z][a-z-]+)/g)].map(([, name]) => name);
    expect(Object.keys(OPTIONS)).to.include.members(named);
  });
});
