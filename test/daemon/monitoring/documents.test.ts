import { expect } from 'chai';
import { parse } from 'yaml';
import { COMMANDS } from '../../../src/ctl/command-list.js';
import { GLOBAL_OPTIONS } from '../../../src/ctl/global-options.js';
import { DEV_OPTIONS } from '../../../src/daemon/dev/dev-options.js';
import { Metrics } from '../../../src/daemon/monitoring/metrics.js';
import { OPTIONS } from '../../../src/options/option-table.js';
import { anchorsOf, read } from '../../docs/pages.js';

const METRICS = new Metrics('etcd').registry.getMetricsAsArray().map(({ name }) => name);

const metricsIn = (file) => [
  ...new Set(
    read(file)
      .match(/\b(etcd_manager|process)_\w+/g)
      .map((name) => name.replace(/_bucket$/, '')),
  ),
];

describe('the monitoring documents', () => {
  it('list every metric, and no other', () => {
    expect(metricsIn('docs/reference/monitoring.md')).to.have.members(METRICS);
  });

  for (const file of ['monitoring/alerts.yaml', 'monitoring/dashboard.json', 'docs/guides/runbook.md']) {
    it(`name only metrics that exist, in ${file}`, () => expect(METRICS).to.include.members(metricsIn(file)));
  }

  it('link each alert to a section of the runbook, and reach each section from an alert or another section', () => {
    const { groups } = parse(read('monitoring/alerts.yaml'));
    const links = groups.flatMap(({ rules }) => rules.map(({ annotations }) => annotations.runbook));
    for (const { alert, annotations } of groups.flatMap(({ rules }) => rules))
      expect(annotations.runbook_url?.replace(/^{{.*}}/, 'docs'), alert).to.equal(annotations.runbook);
    const [, ...sections] = anchorsOf('docs/guides/runbook.md');
    const onward = [...read('docs/guides/runbook.md').matchAll(/\]\((#.*?)\)/g)];
    const reached = [...links, ...onward.map(([, anchor]) => `docs/guides/runbook.md${anchor}`)];
    expect([...new Set(reached)]).to.have.members(
      sections.map((anchor) => `docs/guides/runbook.md#${anchor}`),
    );
  });

  it('give only commands that exist, with their own options', () => {
    const lines = [
      ...['docs/guides/runbook.md', 'docs/reference/monitoring.md']
        .map(read)
        .join('')
        .matchAll(/etcd-manager-ctl ([^`#\n]+)/g),
    ].map(([, line]) => line);
    expect(lines).to.have.length.above(20);
    for (const line of lines) {
      const command = COMMANDS.find(({ name }) => `${line} `.startsWith(`${name} `));
      expect(command, line).to.be.an('object');
      const named = [...line.matchAll(/ --([a-z-]+)/g)].map(([, name]) => name);
      expect(Object.keys({ ...GLOBAL_OPTIONS, ...command.options }), line).to.include.members(named);
    }
  });

  it("name only the daemon's own options", () => {
    const text = read('docs/reference/monitoring.md').replace(/^etcd-manager-ctl .*/gm, '');
    const named = [...text.matchAll(/[` ]--([a-z][a-z-]+)/g)].map(([, name]) => name);
    expect(Object.keys(OPTIONS)).to.include.members(named);
  });
});

describe('the manual', () => {
  it('has a row for every option of the dev cluster', () => {
    const [, section] = read('docs/reference/options.md').split('## etcd-manager dev');
    expect([...section.matchAll(/^\| `--([a-z-]+)/gm)].map(([, name]) => name)).to.have.members(
      Object.keys(DEV_OPTIONS),
    );
  });
});
