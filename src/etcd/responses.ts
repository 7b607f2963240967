import type { IAlarmResponse, IMember, IStatusResponse } from 'etcd3';
import type { EtcdAlarm, EtcdMember, EtcdStatus } from '../cluster/etcd-facts.js';

export function toStatus(response: IStatusResponse): EtcdStatus {
  return {
    clusterId: BigInt(response.header.cluster_id),
    memberId: BigInt(response.header.member_id),
    version: response.version,
    leaderId: BigInt(response.leader),
    isLearner: response.isLearner,
    revision: BigInt(response.header.revision),
    raftIndex: BigInt(response.raftIndex),
    appliedIndex: BigInt(response.raftAppliedIndex) || BigInt(response.raftIndex),
    dbSizeBytes: Number(response.dbSize),
    dbInUseBytes: Number(response.dbSizeInUse) || Number(response.dbSize),
    // Alarms come as text among other errors: "memberID:12 alarm:NOSPACE", with an id of 0 left out.
    alarms: response.errors.flatMap((line) =>
      toAlarm(/memberID:\s*(\d+)/.exec(line)?.[1] ?? '0', /alarm:\s*(\w+)/.exec(line)?.[1] ?? ''),
    ),
  };
}

export function toMember(member: IMember): EtcdMember {
  return { id: BigInt(member.ID), name: member.name, peerUrls: member.peerURLs, isLearner: member.isLearner };
}

export function toAlarms(response: IAlarmResponse): EtcdAlarm[] {
  return response.alarms.flatMap(({ memberID, alarm }) => toAlarm(memberID, String(alarm)));
}

function toAlarm(memberId: string, name: string): EtcdAlarm[] {
  const type = name.toUpperCase();
  return type === 'NOSPACE' || type === 'CORRUPT' ? [{ memberId: BigInt(memberId), type }] : [];
}
