// Runs one of kOps' argument lists as it stands. Only the state store and the etcd version are the test's.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, cpSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { stageImageFiles, IMAGE_CONFIG } from '../../scripts/packaging/image-files.js';
import { initAuthorities } from '../../src/pki/init.js';
import { writeSpec } from '../../src/store/control-files.js';
import { openStore } from '../../src/store/open.js';
import { AwsBed, SELECTOR } from '../../test/aws-bed/bed.js';
import { relay, VOLUME_MIB } from '../../test/aws-bed/cluster.js';
import { onLink } from '../../test/aws-bed/machine.js';
import { untilOrExplain } from '../../test/aws-bed/programs.js';
import { startMinio } from '../../test/parts/minio.js';
import { IMAGE_BASE, partPath } from '../../test/parts/programs.js';
import { Pod } from './pod.js';

/** The version in the bare-metal list. As in kOps, the folder may hold another patch. */
const ETCD = '3.5.31';
/** Takes the bed's own tags off a volume. */
const NO_TAGS = Object.fromEntries(SELECTOR.volumeTags.map((tag) => [tag.split('=')[0], undefined]));

const valuesOf = ({ args }, flag) =>
  args.filter((arg) => arg.startsWith(`--${flag}=`)).map((arg) => arg.slice(flag.length + 3));

export class KopsCases {
  #instances = [];

  private constructor(
    readonly bed: AwsBed,
    private readonly minio,
    private readonly s3Url: string,
  ) {}

  static async start(): Promise<KopsCases> {
    const [bed, minio] = await Promise.all([AwsBed.start({ machines: true }), startMinio()]);
    bed.onClose(minio.stop);
    execFileSync('cp', ['-a', IMAGE_BASE, `${bed.dir}/image`]);
    await Promise.all([stageImageFiles(`${bed.dir}/image`), initAuthorities(`${bed.dir}/pki`)]);
    cpSync(partPath('etcd 3.5', 'etcd'), `${bed.dir}/opt/etcd-v${ETCD}/usr/local/bin/etcd`);
    return new KopsCases(bed, minio, await relay(bed, new URL(minio.endpoint)));
  }

  async launch(options = {}) {
    this.#instances.push(await this.bed.launch(options));
    return this.#instances.at(-1);
  }

  /** Ends the instances, and leaves no volume for the next list to find. */
  async clear(): Promise<void> {
    await Promise.all(this.#instances.splice(0).map(({ machine }) => machine.destroy()));
    this.bed.ec2.volumes.clear();
  }

  /** Makes the store, volumes and instances that kOps would, and waits for the cluster. */
  async form(kopsCase, { ipv6 = undefined, proxy = undefined } = {}) {
    const { memberCount } = kopsCase.spec;
    const bucket = await this.minio.bucket();
    const args = kopsCase.args.map((arg) => arg.replace('memfs://', `s3://${bucket}/`));
    const store = await openStore(valuesOf({ args }, 'backup-store')[0], this.minio);
    await writeSpec(store, { memberCount, etcdVersion: ETCD }).finally(() => store.close());

    const [nameTag] = valuesOf(kopsCase, 'volume-name-tag');
    const asked = Object.fromEntries(valuesOf(kopsCase, 'volume-tag').map((tag) => tag.split('=')));
    const tags = kopsCase.volumeTags ?? { ...asked, [nameTag]: 'a/a' };
    const everyone = tags[nameTag].split('/')[1];
    const pods = [];
    for (const [at, member] of everyone.split(',').entries()) {
      const zone = 'abc'[at];
      const own = { ...NO_TAGS, ...tags, [nameTag]: `${member}/${everyone}` };
      await this.bed.volume('', { zone, tags: own, sizeMib: VOLUME_MIB });
      const instance = await this.launch({ zone, ipv6 });
      if (ipv6) await instance.machine.run('ip', 'address', 'add', ...onLink(ipv6), 'dev', 'eth0');
      pods.push(this.run({ ...kopsCase, args }, instance, proxy));
    }
    await pods[0].formed(memberCount);
    return pods;
  }

  run(kopsCase, instance, proxy = undefined) {
    const { dir } = this.bed;
    const pod = new Pod(instance, {
      image: { root: `${dir}/image`, config: IMAGE_CONFIG },
      dir: mkdtempSync(`${dir}/pod-`),
      pkiDir: `${dir}/pki`,
      opt: `${dir}/opt`,
      env: { ...this.minio.env, S3_ENDPOINT: this.s3Url, ...kopsCase.env, ...proxy?.env },
    });
    if (proxy) appendFileSync(pod.hostsFile, `${proxy.address} proxy.example.com\n`);
    const child = pod.spawn([...kopsCase.wrapper, ...kopsCase.args]);
    const exited = once(child, 'exit');
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
    const eventually = (what, probe, everyMs) =>
      untilOrExplain(what, probe, () => output.replace(/^\{"level":"info".*\n/gm, '').slice(-8000), everyMs);

    async function status() {
      const cluster = `--cluster-name=${valuesOf(kopsCase, 'cluster-name')[0]}`;
      const ctl = pod.spawn(['/etcd-manager-ctl', cluster, 'status', '-o', 'json']);
      const [stdout, stderr] = await Promise.all([text(ctl.stdout), text(ctl.stderr)]);
      return stdout ? JSON.parse(stdout) : Promise.reject(new Error(stderr));
    }
    const statusWhen = (holds) =>
      eventually(
        'a status',
        async () => {
          const seen = await status();
          return holds(seen) ? seen : Promise.reject(new Error(`${seen.summary}; ${seen.waitingFor}`));
        },
        1500,
      );
    return {
      machine: instance.machine,
      status,
      statusWhen,
      async formed(count) {
        // Each look at the status starts a ctl, so none is taken before it can be good.
        await eventually('etcd to serve', () => output.includes('ready to serve client requests'), 100);
        return statusWhen(
          ({ health, members, backups }) =>
            health === 'healthy' && members.length === count && backups?.newest,
        );
      },
      /** Both in what `kubectl logs` shows and in the host's file. */
      logs: (line) =>
        eventually(line, () => line.test(output) && line.test(readFileSync(pod.logFile, 'utf8')), 100),
      stop: () => Promise.all([exited, process.kill(instance.machine.programPid(child))]),
    };
  }

  /** tinyproxy on a machine of its own, which alone knows the names that EC2 and S3 then go by. */
  async proxy(scheme: 'http' | 'https') {
    const { machine, address, env } = await this.launch();
    const plain = { 'ec2.aws.test': env.AWS_ENDPOINT_URL, 's3.aws.test': this.s3Url };
    const secure = scheme === 'https' && this.#certify(Object.keys(plain));
    const endpoints = [];
    for (const [name, url] of Object.entries(plain)) {
      const { port } = new URL(secure ? await relay(this.bed, new URL(url), secure) : url);
      endpoints.push(new URL(`${scheme}://${name}:${port}`));
      appendFileSync(machine.path('/etc/hosts'), `${this.bed.address} ${name}\n`);
    }
    writeFileSync(
      machine.path('/run/proxy.conf'),
      'Port 80\nTimeout 600\nLogLevel Connect\nLogFile "/run/proxy.log"\n',
    );
    machine.spawn([partPath('tinyproxy', 'tinyproxy'), '-d', '-c', '/run/proxy.conf'], {});
    return {
      address,
      endpoints,
      env: { AWS_ENDPOINT_URL: endpoints[0].origin, S3_ENDPOINT: endpoints[1].origin },
      /** Each kind that it was sent, as a method and a `host:port`. */
      requests() {
        const lines = readFileSync(machine.path('/run/proxy.log'), 'utf8').matchAll(
          /Request \(.*?\): (\w+) (?:http:\/\/)?([^/ ]+)/g,
        );
        return [...new Set([...lines].map(([, method, host]) => `${method} ${host}`))];
      },
    };
  }

  /** A certificate for these names, which the image trusts as it would a CA of the host's. */
  #certify(names: string[]) {
    const [key, cert] = ['aws.key', 'aws.crt'].map((name) => path.join(this.bed.dir, name));
    const subject = [
      '-subj',
      '/CN=aws.test',
      '-addext',
      `subjectAltName=${names.map((name) => `DNS:${name}`).join()}`,
    ];
    execFileSync(
      'openssl',
      ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, ...subject],
      { stdio: 'pipe' },
    );
    appendFileSync(`${this.bed.dir}/image/etc/ssl/certs/ca-certificates.crt`, readFileSync(cert));
    return { key: readFileSync(key), cert: readFileSync(cert) };
  }
}
