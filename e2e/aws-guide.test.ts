import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { run } from '../scripts/command.js';
import { AwsBed, type BedInstance } from '../test/aws-bed/bed.js';
import { relay, VOLUME_MIB } from '../test/aws-bed/cluster.js';
import { motoUrl } from '../test/aws-bed/moto.js';
import { scriptsOf } from '../test/docs/code-blocks.js';
import { startMinio } from '../test/parts/minio.js';
import { etcdVersion, needs, partPath } from '../test/parts/needs.js';
import { CLEAN_ENV, CTL } from './harness/programs.js';
import { until } from './harness/until.js';
import { SYSTEMCTL } from './hosts/systemctl-stand-in.js';
import { makeTarballs } from './hosts/tarballs.js';

const VERSION = etcdVersion('3.5');

/** What the guide's commands have made, one JSON document a line. */
const INVENTORY = `ask() { aws "$@" --output json | tr -d '\\n' >> made.json; echo >> made.json; }
  ask ec2 describe-volumes --filters Name=tag-key,Values=k8s.io/etcd/main --query Volumes
  ask autoscaling describe-auto-scaling-groups --query AutoScalingGroups
  ask ec2 describe-launch-template-versions --launch-template-name etcd --query 'LaunchTemplateVersions[0].LaunchTemplateData'
  ask ec2 describe-security-groups --group-names etcd --query 'SecurityGroups[0].IpPermissions[].FromPort'
  ask iam get-role-policy --role-name etcd --policy-name etcd-manager --query 'PolicyDocument.Statement[].Action[]'`;

describe('the AWS guide, with the AWS CLI against moto and MinIO', function () {
  needs('root', 'awscli', 'moto', 'minio', 'node 24', 'etcdutl', 'etcd 3.5');
  this.timeout(400_000);
  let bed: AwsBed;
  after(() => bed?.close());

  it('makes volumes, a role and user data from which three instances form a cluster', async () => {
    bed = await AwsBed.start({ machines: true });
    const { dir } = bed;
    const [minio] = await Promise.all([startMinio(), makeTarballs(dir, VERSION)]);
    bed.onClose(minio.stop);
    mkdirSync(`${dir}/bin`);
    mkdirSync(`${dir}/own`);
    symlinkSync(CTL, `${dir}/own/etcd-manager-ctl`);
    symlinkSync(partPath('awscli', 'aws'), `${dir}/bin/aws`);
    writeFileSync(`${dir}/bin/systemctl`, SYSTEMCTL, { mode: 0o755 });
    const account = {
      HOME: dir,
      AWS_ACCESS_KEY_ID: minio.env.S3_ACCESS_KEY_ID,
      AWS_SECRET_ACCESS_KEY: minio.env.S3_SECRET_ACCESS_KEY,
      AWS_ENDPOINT_URL_S3: await relay(bed, new URL(minio.endpoint)),
    };

    const installed = { '/opt/etcd-manager': process.cwd() };
    const steps = [
      scriptsOf('aws.md', '1. Create the buckets and the keys', { ...installed, '3.5.30': VERSION }),
      scriptsOf('aws.md', '2. Create the role', installed),
      scriptsOf('aws.md', '3. Open the ports'),
      scriptsOf('aws.md', '4. Create the volumes and the instances'),
    ];
    const PATH = `${dir}/own:${dir}/bin:${CLEAN_ENV.PATH}`;
    const env = { ...CLEAN_ENV, ...account, PATH, AWS_ENDPOINT_URL: await motoUrl() };
    await run('bash', ['-ec', [...steps.flat(), INVENTORY].join('\n')], { cwd: dir, env });
    const made = (await run('cat', [`${dir}/made.json`])).trim().split('\n');
    const [volumes, groups, template, ports, actions] = made.map((line) => JSON.parse(line));

    // moto has no disks and boots nothing, so the bed makes a twin of each volume and instance.
    bed.front.allowed = new Set(actions);
    for (const { AvailabilityZone, Tags } of volumes) {
      const tags = Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value]));
      await bed.volume('', { zone: AvailabilityZone.at(-1), tags, sizeMib: VOLUME_MIB });
    }
    const instances: BedInstance[] = [];
    for (const { AvailabilityZones } of groups)
      instances.push(await bed.launch({ zone: AvailabilityZones[0].at(-1) }));
    const on = ({ machine, env }: BedInstance, script: string) => {
      const variables = Object.entries({ ...env, ...account, PATH: `${dir}/bin:/usr/local/bin:${env.PATH}` });
      return machine.run('env', '-i', ...variables.map((pair) => pair.join('=')), 'sh', '-ec', script);
    };
    writeFileSync(`${dir}/user-data`, Buffer.from(template.UserData, 'base64'), { mode: 0o755 });
    const boot = ({ id }: BedInstance) => `for folder in /etc /opt /root /usr/local/bin /var/lib; do
        own=${dir}/${id}$folder; mkdir -p $own/upper $own/work
        mount -n -t overlay overlay -o lowerdir=$folder,upperdir=$own/upper,workdir=$own/work $folder
      done
      ${dir}/user-data`;
    await Promise.all(instances.map((instance) => on(instance, boot(instance))));

    const [first] = instances;
    const [check, issue] = scriptsOf('aws.md', '5. Check the cluster');
    const shown = await until('a healthy cluster', () => on(first, check), { everyMs: 1000 }).catch(
      async (cause) =>
        Promise.reject(new Error(await on(first, 'tail -30 /var/lib/etcd-manager.log'), { cause })),
    );
    expect(shown).to.include('3 voters serving');
    const listening = [...(await on(first, 'ss -Hltn')).matchAll(/:(\d+) /g)].map(([, port]) => Number(port));
    expect(ports).to.include.members(listening);
    const read = `${partPath('etcd 3.5', 'etcdctl')} --endpoints https://etcd-b.internal.example.com:4001 \
      --cacert kube-apiserver-ca.crt --cert kube-apiserver.crt --key kube-apiserver.key put key value`;
    await on(first, `cd /run\n${issue}`);
    expect(await until('a write', () => on(first, `cd /run\n${read}`))).to.match(/OK$/);
  });
});
