// kOps' messages, declared apart from proto/kops so that a wrong field number there cannot go unnoticed.
import { fromJSON } from '@grpc/proto-loader';

const PACKAGES = {
  privateapi: {
    service: 'ClusterService',
    methods: ['Ping', 'LeaderNotification'],
    messages: {
      PingRequest: '1 info PeerInfo',
      PingResponse: '1 info PeerInfo',
      PeerInfo: '1 id string; 2 endpoints string[]',
      View: '1 leader PeerInfo; 2 leadership_token string; 3 healthy PeerInfo[]',
      LeaderNotificationRequest: '1 view View',
      LeaderNotificationResponse: '1 accepted bool; 2 view View',
    },
  },
  etcd: {
    service: 'EtcdManagerService',
    methods: [
      'GetInfo',
      'UpdateEndpoints',
      'JoinCluster',
      'Reconfigure',
      'DoBackup',
      'DoRestore',
      'StopEtcd',
    ],
    messages: {
      ClusterSpec: '1 member_count int32; 2 etcd_version string',
      BackupInfo: '1 etcd_version string; 2 timestamp int64; 3 cluster_spec ClusterSpec',
      Header: '1 leadership_token string; 2 cluster_name string',
      EtcdNode:
        '1 name string; 2 peer_urls string[]; 3 client_urls string[]; 4 quarantined_client_urls string[]; 5 tls_enabled bool',
      EtcdCluster: '1 desired_cluster_size int32; 5 cluster_token string; 7 nodes EtcdNode[]',
      EtcdState: '1 new_cluster bool; 2 cluster EtcdCluster; 3 etcd_version string; 4 quarantined bool',
      GetInfoResponse:
        '2 cluster_name string; 5 node_configuration EtcdNode; 6 etcd_state EtcdState; 7 disk_empty bool',
      UpdateEndpointsRequest: '1 member_map MemberMap',
      MemberMap: '1 members MemberMapInfo[]',
      MemberMapInfo: '1 name string; 2 dns string; 3 addresses string[]',
      JoinClusterRequest:
        '1 header Header; 2 phase int32; 4 cluster_token string; 5 nodes EtcdNode[]; 7 etcd_version string',
      ReconfigureRequest:
        '1 header Header; 10 set_etcd_version string; 11 quarantined bool; 12 enable_tls bool',
      DoBackupRequest: '1 header Header; 2 storage string; 4 allow_offline_backup bool; 10 info BackupInfo',
      DoBackupResponse: '1 name string',
      DoRestoreRequest: '1 header Header; 2 storage string; 4 backup_name string',
      StopEtcdRequest: '1 header Header',
    },
  },
};

export const PHASE = { prepare: 1, initialCluster: 2, joinExisting: 3, cancelPrepare: 4 };

function messageOf(fields = '') {
  const entries = (fields ? fields.split('; ') : []).map((field) => {
    const [id, name, type] = field.split(' ');
    return [
      name,
      { id: Number(id), type: type.replace('[]', ''), ...(type.endsWith('[]') && { rule: 'repeated' }) },
    ];
  });
  return { fields: Object.fromEntries(entries) };
}

function packageOf({ service, methods, messages }) {
  const types = [
    ...Object.keys(messages),
    ...methods.flatMap((name) => [`${name}Request`, `${name}Response`]),
  ];
  const calls = methods.map((name) => [
    name,
    { requestType: `${name}Request`, responseType: `${name}Response` },
  ]);
  return {
    nested: {
      ...Object.fromEntries(types.map((name) => [name, messageOf(messages[name])])),
      [service]: { methods: Object.fromEntries(calls) },
    },
  };
}

const definitions = fromJSON(
  { nested: { privateapi: packageOf(PACKAGES.privateapi), etcd: packageOf(PACKAGES.etcd) } },
  { longs: String, defaults: true },
);

/** Every method of both services, by its name. */
export const METHODS = {
  ...definitions['privateapi.ClusterService'],
  ...definitions['etcd.EtcdManagerService'],
};

export const STATE = definitions['etcd.EtcdState'];
