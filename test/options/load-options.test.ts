import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { daemonHelp } from '../../src/options/help.js';
import { loadOptions } from '../../src/options/load-options.js';
import { OPTION_GROUPS, OPTIONS } from '../../src/options/option-table.js';
import { readCommandLine } from '../../src/options/option.js';
import { explain, ManagerError } from '../../src/runtime/errors.js';

const LEAST = ['--cluster-name=etcd', '--backup-store=/store', '--data-dir=/data'];
const load = async (args, env = {}) => loadOptions(readCommandLine(OPTIONS, args).given, env);

async function refusal(args, env = {}) {
  const error = await load(args, env).catch((caught) => caught);
  expect(error, args.join(' ')).to.be.instanceOf(ManagerError).with.property('code', 'usage');
  return explain(error);
}

describe("the daemon's options", () => {
  let dir;
  before(async () => (dir = await mkdtemp(path.join(tmpdir(), 'options-'))));
  after(() => rm(dir, { recursive: true }));

  async function withFile(option, content, args = LEAST) {
    const file = path.join(dir, option);
    await writeFile(file, content);
    return [...args, `--${option}`, file];
  }

  it("reads kOps' command line and variables", async () => {
    const options = await load(
      `--backup-store=/state/backups/etcd/main --client-urls=https://__name__:4001 --cluster-name=etcd
       --containerized=true --dns-suffix=.internal.k8s.example.com --grpc-port=3996 --insecure=false
       --peer-urls=https://__name__:2380 --quarantine-client-urls=https://__name__:3994 --v=6
       --volume-name-tag=k8s.io/etcd/main --volume-provider=aws --volume-tag=k8s.io/etcd/main
       --volume-tag=k8s.io/role/control-plane=1 -backup-interval 1h0m0s -logtostderr -network-cidr=`.split(
        /\s+/,
      ),
      {
        ETCD_MANAGER_HOURLY_BACKUPS_RETENTION: '2d',
        ETCD_MANAGER_DAILY_BACKUPS_RETENTION: '90d',
        ETCD_QUOTA_BACKEND_BYTES: '8589934592',
        HOME: '/root',
      },
    );
    expect(options).to.deep.include({
      containerized: true,
      insecure: false,
      dnsSuffix: 'internal.k8s.example.com',
      grpcPort: 3996,
      peerUrls: ['https://__name__:2380'],
      volumeTags: ['k8s.io/etcd/main', 'k8s.io/role/control-plane=1'],
      backupIntervalMs: 3_600_000,
      hourlyRetentionMs: 2 * 86_400_000,
      dailyRetentionMs: 90 * 86_400_000,
      drillIntervalMs: 86_400_000,
      logLevel: 'info',
    });
    expect(options.tuning).to.deep.include({
      quotaBytes: 8 * 1024 ** 3,
      variables: { ETCD_QUOTA_BACKEND_BYTES: '8589934592' },
    });
  });

  it('takes its address from --peers, and gives peers the default port', async () => {
    const options = await load([
      ...LEAST,
      '--name=a',
      '--peers',
      'a=fd00::1, b=[fd00::2]:9000,c=Host.example',
    ]);
    expect(options.address).to.equal('fd00::1');
    expect(options.peers).to.deep.equal([
      { name: 'a', host: 'fd00::1', port: 8000 },
      { name: 'b', host: 'fd00::2', port: 9000 },
      { name: 'c', host: 'host.example', port: 8000 },
    ]);
  });

  it('reads units, and drops TLS from the URLs with --etcd-insecure', async () => {
    const { tuning, clientUrls } = await load([
      ...LEAST,
      '--quota-backend-bytes=1.5GiB',
      '--auto-compaction-retention=2',
      '-etcd-insecure',
    ]);
    expect(tuning).to.include({ quotaBytes: 1.5 * 1024 ** 3, compactionRetentionMs: 7_200_000 });
    expect(clientUrls).to.deep.equal(['http://__address__:4001']);
  });

  for (const [args, words] of [
    ['--backup-intervall=1h', 'did you mean --backup-interval?'],
    ['--backup-interval=15', '--backup-interval: "15" is not a duration'],
    ['--backup-interval=-1s', 'is less than'],
    ['--grpc-port=70000', '--grpc-port: "70000"'],
    ['--grpc-port', '--grpc-port needs a value'],
    ['--name --insecure', '--name needs a value'],
    ['--insecure false', '--insecure=false'],
    ['--insecure=maybe', 'neither true nor false'],
    ['--log-level=wran', 'did you mean warn?'],
    ['--name=../x', '--name: "../x" is not a valid name'],
    ['--cluster-name=a#b', 'is not a valid name'],
    ['--cluster-name=', '--cluster-name is empty'],
    ['--dns-suffix=a/b', 'is not a domain name'],
    ['--address=0.0.0.0', 'other hosts can reach'],
    ['--address=host', 'is not an IP address'],
    ['--client-urls=https://__adress__:4001', 'unknown placeholder'],
    ['--client-urls=https://a', 'with a port'],
    ['--client-urls=http://a:1', 'add --etcd-insecure'],
    ['--grpc-port=2380', '--grpc-port and --peer-urls both use port 2380'],
    ['--volume-provider=OpenStack', '"OpenStack" is a provider'],
    ['--volume-provider=scaleway', '"scaleway" is a provider'],
    ['--volume-provider=linode', '"linode" is a provider'],
    ['--volume-provider=gcp', 'not one of aws, gce, azure, hetzner, do, external'],
    ['--volume-provider=aws', 'needs --volume-tag'],
    ['--volume-provider=external --volume-tag=a --volume-tag=b', 'exactly one'],
    ['--network-cidr=10.0.0.0/8', 'openstack'],
    ['--backup-store=swift://container/x', 'Swift'],
    ['--data-dir=', '--data-dir is empty'],
    ['--s3-kms-key-id=', '--s3-kms-key-id is empty'],
    ['--grpc-port=1 --grpc-port=2', '--grpc-port is given twice, as "1" and as "2"'],
    ['--name=a --peers=a=10.0.0.1 --peers=b=10.0.0.2', 'with commas between'],
    ['--backup-interval=1M', 'could mean months or minutes'],
    ['--daily-backups-retention=6m', 'minutes as in 0h6m'],
    ['--hourly-backups-retention=1m', 'could mean months'],
    ['--journal-retention=1m', 'could mean months'],
    ['--cert-validity=1y6m', 'could mean months'],
    ['--quota-backend-bytes=8g', '1000s or in 1024s'],
    ['--quota-backend-bytes=4.096MiB', 'could mark thousands'],
    ['--defrag-threshold=100', 'seems to lack its unit'],
    ['--peers=a=10.0.0.1', 'needs --name'],
    ['--name=etcd-d --peers=etcd-a=10.0.0.1', '"etcd-d" is not in --peers'],
    ['--name=a --peers=a=10.0.0.1,b=10.0.0.1', 'lists 10.0.0.1:8000 twice'],
    ['--name=a --peers=a=10.0.0.256', '"10.0.0.256" names no valid IP address or host'],
    ['--name=a --peers=../a=10.0.0.1', '"../a" is not a valid name'],
    ['--static-config={"etcdVersion":"3.05.16","nodes":[{"id":"a"}]}', 'leading zero'],
    ['--name=a --peers=a=10.0.0.1:9000', '--grpc-port is 8000'],
    ['--name=a --peers=a=host', '--address is needed'],
    ['--static-config=/etc/static.json', 'give the JSON itself'],
    ['--static-config={"etcdVersion":"3.5.16","nodes":[{"id":"../a"}]}', 'is not a valid name'],
    ['--import-from=https://a:1 --import-cert=/c', 'needs --import-key'],
    ['--route53-zone-id=Z1', 'needs --dns-suffix'],
    ['--s3-kms-key-id=k', 'needs an s3://'],
    ['--quota-backend-bytes=8kB', 'is less than'],
    ['--config=/no/such/file', 'does not exist'],
    ['--env-file=/dev/zero', 'larger than 64 KiB'],
    ['--config=/dev/zero', 'larger than 64 KiB'],
  ]) {
    it(`refuses ${args}`, async () => {
      const others = LEAST.filter((flag) => !args.includes(flag.replace(/=.*/, '=')));
      expect(await refusal([...others, ...args.split(' ')])).to.include(words);
    });
  }

  it('refuses a retention that is meant as months, and takes the spellings that are clear', async () => {
    expect(await refusal(LEAST, { ETCD_MANAGER_DAILY_BACKUPS_RETENTION: '6M' })).to.include(
      'ETCD_MANAGER_DAILY_BACKUPS_RETENTION: "6M" could mean months or minutes; write months as days',
    );
    const flags = '--daily-backups-retention=180D --hourly-backups-retention=0h6m --journal-retention=30m';
    expect(await load([...LEAST, ...flags.split(' '), '--defrag-threshold=1G'])).to.include({
      dailyRetentionMs: 180 * 86_400_000,
      hourlyRetentionMs: 360_000,
      journalRetentionMs: 1_800_000,
      defragThresholdBytes: 1e9,
    });
  });

  it('names the options that have no effect', async () => {
    expect(await refusal(LEAST.slice(0, 2))).to.include('no place for the data');
    expect((await load(LEAST)).notes).to.deep.equal([]);
    expect(
      (await load([...LEAST, '--mount-root=/m', '--journal-interval=0', '--journal-retention=2d'])).notes,
    ).to.deep.equal([
      '--mount-root has no effect: there is no --volume-provider',
      '--journal-retention has no effect: the journal is off',
    ]);
    expect(readCommandLine(OPTIONS, ['--v=6']).notes.join()).to.include('--v has no effect');
  });

  it('refuses variables that are reserved, misspelt or at odds with a flag', async () => {
    expect(await refusal(LEAST, { ETCD_DATA_DIR: '/x' })).to.include('ETCD_DATA_DIR');
    expect(await refusal(LEAST, { ETCD_MANAGER_CERT_DURATION: 'soon' })).to.include(
      'ETCD_MANAGER_CERT_DURATION: "soon"',
    );
    expect(await refusal(LEAST, { ETCD_MANAGER_DAILY_BACKUP_RETENTION: '9d' })).to.include('did you mean');
    expect(
      await refusal([...LEAST, '--quota-backend-bytes=1GiB'], { ETCD_QUOTA_BACKEND_BYTES: '5' }),
    ).to.include('only one');
  });

  it('prefers flags, then the config file, then the env file, then the environment', async () => {
    const env = { ETCD_MANAGER_CERT_DURATION: '4s' };
    const envFile = await withFile('env-file', 'ETCD_MANAGER_CERT_DURATION=3s');
    const config = await withFile('config', 'cert-validity: 2s', envFile);
    const loaded = await Promise.all(
      [[...config, '--cert-validity=1s'], config, envFile, LEAST].map((args) => load(args, env)),
    );
    expect(loaded.map((options) => options.certValidityMs)).to.deep.equal([1000, 2000, 3000, 4000]);
  });

  it('reads lists, mappings and other spellings of keys from the config file', async () => {
    const text =
      '\uFEFFName: a\r\ngrpcPort: 09000\r\ninsecure: Yes\r\naddress:\r\npeers:\r\n  a: 10.0.0.1\r\nwatch_cert: [/a, /b]\r\n';
    expect(await load(await withFile('config', text))).to.deep.include({
      insecure: true,
      peers: [{ name: 'a', host: '10.0.0.1', port: 9000 }],
      watchCerts: ['/a', '/b'],
    });
  });

  it("notes the unit's env file and its own, for doctor", async () => {
    const unit = await readFile('systemd/etcd-manager@.service', 'utf8');
    const [, name, file] = /^Environment=(\w+_ENV_FILE)=(.*)$/m.exec(unit);
    expect(unit).to.include(`\nEnvironmentFile=${file}\n`);
    const { envFiles } = await load(await withFile('env-file', 'A=1'), { [name]: file });
    expect(envFiles).to.have.length(2).and.include.ordered.members([file]);
    expect((await load(LEAST)).envFiles).to.eql([]);
  });

  it('reads an env file as people write it', async () => {
    const text = '\uFEFF# note\r\n\r\n  A = b=c  \r\nexport B="x # y"\rC=';
    expect((await load(await withFile('env-file', text))).env).to.deep.equal({ A: 'b=c', B: 'x # y', C: '' });
  });

  it('names the fault in a file, and shows no line of an env file', async () => {
    const refused = async (option, content) => refusal(await withFile(option, content));
    expect(await refused('config', 'grpc-prot: 1')).to.include('did you mean grpc-port?');
    expect(await refused('config', 'grpc-port: x')).to.match(/^grpc-port in .*config: "x"/);
    expect(await refused('config', 'name: a\nname: b')).to.include('line 2');
    expect(await refused('config', 'name: [a]')).to.include('takes one value');
    expect(await refused('config', `name: ${'['.repeat(20_000)}`)).to.include('not valid YAML');
    expect(await refused('config', Buffer.from('name: a', 'utf16le'))).to.include('save it as UTF-8');
    expect(await refused('env-file', 'A=1\nhunter2'))
      .to.include('line 2')
      .and.not.include('hunter2');
    expect(await refused('env-file', 'A=1 # why')).to.include('line of its own');
  });

  describe('for any input', () => {
    const names = Object.keys(OPTIONS).filter((name) => !['config', 'env-file'].includes(name));
    const text = fc.oneof(
      fc.string({ unit: 'binary', maxLength: 12 }),
      fc.constantFrom(
        '1',
        'true',
        '90s',
        '8GiB',
        '10.0.0.1',
        'a=10.0.0.1',
        'https://a:1',
        'aws',
        'json',
        '{}',
      ),
    );
    const outcome = (args) =>
      load(args).catch((error) => {
        if (error.code !== 'usage') throw error;
        return 'refused';
      });

    it('gives the same outcome for every spelling of a flag, and for the config file', async () => {
      const plain = text.filter((value) => !/^(--|~$|null$|$)|[\r\uFFFD]/.test(value));
      const valued = names.filter(
        (name) => OPTIONS[name].placeholder && !LEAST.join().includes(`--${name}=`),
      );
      await fc.assert(
        fc.asyncProperty(fc.constantFrom(...valued), plain, async (name, value) => {
          const expected = await outcome([...LEAST, `--${name}=${value}`]);
          expect(await outcome([`-${name}`, value, ...LEAST])).to.deep.equal(expected);
          const yaml = stringify({ [name]: value }, { defaultStringType: 'QUOTE_DOUBLE' });
          expect(await outcome(await withFile('config', yaml))).to.deep.equal(expected);
        }),
        { seed: 1, numRuns: 200 },
      );
    });

    const saving = fc.record({
      mark: fc.constantFrom('', '\uFEFF'),
      newline: fc.constantFrom('\n', '\r\n', '\r'),
      trailing: fc.constantFrom('', '  ', '\t'),
      between: fc.constantFrom([], [''], ['# a note']),
      ending: fc.nat(2),
    });
    const saved = (lines, { mark, newline, trailing, between, ending }) =>
      mark + lines.flatMap((line) => [...between, line + trailing]).join(newline) + newline.repeat(ending);

    it('reads a config file as it reads the flags, however it was saved', async () => {
      const settings = fc.shuffledSubarray([
        ['grpc-port', '9000'],
        ['backup-interval', '1h30m'],
        ['insecure', 'true'],
        ['dns-suffix', 'internal.example.test'],
        ['client-urls', 'https://__name__:4001,https://[::1]:4002'],
      ]);
      const spelling = fc.constantFrom(
        (name) => name,
        (name) => name.toUpperCase().replaceAll('-', '_'),
        (name) => name.replace(/-./g, (part) => part[1].toUpperCase()),
      );
      const quotes = fc.constantFrom('', '"', "'");
      await fc.assert(
        fc.asyncProperty(settings, spelling, quotes, saving, async (pairs, spell, quote, how) => {
          const lines = pairs.map(([name, value]) => `${spell(name)}: ${quote}${value}${quote}`);
          const flags = pairs.map(([name, value]) => `--${name}=${value}`);
          expect(await load(await withFile('config', saved(lines, how)))).to.deep.equal(
            await load([...LEAST, ...flags]),
          );
        }),
        { seed: 4 },
      );
    });

    it('reads the same variables from an env file, however it was saved', async () => {
      const variables = fc.dictionary(fc.stringMatching(/^X\w{0,8}$/), fc.string());
      const form = fc.record({
        start: fc.constantFrom('', '  ', 'export '),
        equals: fc.constantFrom('=', ' = '),
        quote: fc.constantFrom('"', "'"),
      });
      await fc.assert(
        fc.asyncProperty(variables, form, saving, async (wanted, { start, equals, quote }, how) => {
          const lines = Object.entries(wanted).map(
            ([name, value]) =>
              start + name + equals + (/^[\w=$/]*$/.test(value) ? value : quote + value + quote),
          );
          expect((await load(await withFile('env-file', saved(lines, how)))).env).to.deep.equal({
            ...wanted,
          });
        }),
        { seed: 5 },
      );
    });

    it('accepts only names that are safe in a path and a hosts file', async () => {
      await fc.assert(
        fc.asyncProperty(fc.string({ minLength: 1, maxLength: 4 }), async (name) => {
          const options = await outcome([...LEAST.slice(1), `--cluster-name=${name}`]);
          if (options !== 'refused') expect(options.clusterName).not.to.match(/^[.-]|[\s/#*,=:]/);
        }),
        { seed: 2, numRuns: 300 },
      );
    });

    it('reads a file or refuses it as wrong usage, and never crashes', async () => {
      const piece = fc.oneof(
        text,
        fc.constantFrom(...names, '\n', ': ', '- ', '[', '{', '&a ', '*a', '=', '  ', '? '),
      );
      await fc.assert(
        fc.asyncProperty(fc.constantFrom('config', 'env-file'), fc.array(piece), async (option, pieces) => {
          const options = await outcome(await withFile(option, pieces.join('')));
          expect(options === 'refused' || options.clusterName === 'etcd').to.be.true;
        }),
        { seed: 3, numRuns: 200 },
      );
    });
  });

  it('describes every option in --help, within 80 columns, and in the manual', async () => {
    const help = daemonHelp(OPTION_GROUPS);
    const manual = await readFile('docs/reference/options.md', 'utf8');
    for (const name of Object.keys(OPTIONS)) {
      expect(help).to.include(`  --${name}`);
      expect(manual).to.match(new RegExp(`\`--${name}[ \`]`));
    }
    expect(help.split('\n').filter((line) => line.length > 80)).to.be.empty;
  });
});
