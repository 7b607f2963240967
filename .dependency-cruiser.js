/** Each layer may import only the layers before it. */
const LAYERS = [
  'runtime',
  'generated',
  'cluster',
  'election',
  'etcd',
  'store',
  'pki',
  'volumes',
  'network',
  'clouds',
  'snapshot',
  'archive',
  'journal',
  'import',
  'kubernetes',
  'member',
  'leader',
  'node',
  'kops',
  'options',
  'api',
  'daemon',
  'ctl',
];

const folders = (names) => `^src/(${names.join('|')})/`;
const BACK_ENDS = folders(['clouds/[^/]+', 'store/(s3|gcs|azure|rest)', 'runtime/rest']);
const forbid = (name, from, to) => ({ name, severity: 'error', from, to });

export default {
  forbidden: [
    ...LAYERS.slice(0, -1).map((layer, index) =>
      forbid(
        `${layer}-imports-a-later-layer`,
        { path: folders([layer]) },
        { path: folders(LAYERS.slice(index + 1)) },
      ),
    ),
    forbid('unknown-layer', { path: '^src/', pathNot: folders(LAYERS) }, {}),
    forbid('cycle', { pathNot: folders(['generated']) }, { circular: true }),
    forbid('leader-imports-member', { path: folders(['leader']) }, { path: folders(['member']) }),
    forbid('ctl-imports-daemon', { path: folders(['ctl']) }, { path: folders(['daemon']) }),
    forbid(
      'only-the-daemon-knows-kops',
      { path: folders(['options', 'api', 'ctl']) },
      { path: folders(['kops']) },
    ),
    forbid(
      'aws-sdk-outside-its-folders',
      { pathNot: folders(['clouds/aws', 'store/s3']) },
      { path: '@aws-sdk/' },
    ),
    forbid(
      'credential-library-outside-the-token-program',
      { pathNot: '^src/runtime/rest/(token-program|azure-token|google-token)\\.ts$' },
      { path: '@azure/|google-auth-library|/(azure|google)-token\\.ts$' },
    ),
    forbid(
      'host-facts-outside-doctor',
      { pathNot: '^src/ctl/doctor/' },
      { path: 'node_modules/systeminformation/|^src/ctl/doctor/', dynamic: false },
    ),
    forbid(
      'back-end-loaded-before-use',
      { pathNot: BACK_ENDS },
      { path: BACK_ENDS, pathNot: 'settings\\.ts$', dynamic: false },
    ),
    forbid(
      'cluster-imports-generated-code',
      { path: folders(['cluster']) },
      { path: folders(['generated']), dependencyTypesNot: ['type-only'] },
    ),
    forbid(
      'cluster-does-io',
      { path: folders(['cluster']) },
      {
        pathNot: [
          '^src/(cluster|generated)/',
          '^src/runtime/(errors|duration|json)\\.ts$',
          'node_modules/(zod|semver|pretty-bytes)/',
        ],
      },
    ),
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node', 'default'] },
  },
};
