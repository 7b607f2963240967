import { PassThrough } from 'node:stream';
import { expect } from 'chai';
import { StepProgress } from '../../src/ctl/output/step-progress.js';
import { Progress } from '../../src/generated/etcdmanager/v1/backup.js';

describe("a backup command's progress", () => {
  for (const isTTY of [true, false]) {
    it(`names each step, with its amount, rate and time left, ${isTTY ? 'in a terminal' : 'in a log'}`, () => {
      const stderr = Object.assign(new PassThrough(), { isTTY });
      const written = [];
      stderr.write = (text) => written.push(text);
      const steps = new StepProgress({
        terminal: { stderr },
        output: { note: (text) => stderr.write(`${text}\n`) },
      });
      const shownOf = (step, figures) => {
        for (const each of figures) steps.update(Progress.fromPartial({ step, ...each }));
        steps.stop();
        return written.splice(0).join('');
      };
      const bytes = shownOf(
        'taking a backup',
        [1e6, 2e6].map((doneBytes) => ({ doneBytes, totalBytes: 8e6 })),
      );
      expect(bytes).to.match(/^taking a backup\n[^]*2 MB of 8 MB, [\d.]+ \w?B\/s, \S+ left/);
      expect(bytes.includes('[======------------------]')).to.equal(isTTY);
      expect(
        shownOf(
          'replaying',
          [10, 20].map((doneRevisions) => ({ doneRevisions, totalRevisions: 900_000 })),
        ),
      ).to.match(/^replaying\n[^]*20 of 900000 revisions, \d+\/s, \S+ left/);
    });
  }
});
