# Prometheus alert rules for etcd-manager. docs/reference/monitoring.md says how to load them.
# Series of the leader and of the backup duty move between daemons, so rules gather them by cluster first.
groups:
  - name: etcd-manager-availability
    rules:
      - alert: EtcdManagerUnavailable
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_ready) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'No member of {{ $labels.etcd_cluster }} serves clients.'
          runbook: docs/guides/runbook.md#the-cluster-is-unavailable
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-cluster-is-unavailable'

      # With no daemon to scrape, the rule above has no series to judge.
      - alert: EtcdManagerAllDaemonsDown
        expr: |
          max by (cluster, job, etcd_cluster) (max_over_time(etcd_manager_build_info[1d]))
          unless max by (cluster, job, etcd_cluster) (etcd_manager_build_info)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'No daemon of {{ $labels.etcd_cluster }} answers, so it may be unavailable.'
          runbook: docs/guides/runbook.md#the-cluster-is-unavailable
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-cluster-is-unavailable'

      - alert: EtcdManagerStoreDisputed
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_store_disputed) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The store of {{ $labels.etcd_cluster }} shows another history, so no backups are taken.'
          runbook: docs/guides/runbook.md#the-store-shows-another-history
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-store-shows-another-history'

      - alert: EtcdManagerDataWentBack
        expr: |
          max by (cluster, job, etcd_cluster) (etcd_manager_cluster_epoch)
          > min by (cluster, job, etcd_cluster) (min_over_time(etcd_manager_cluster_epoch[1h]) > 0)
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.etcd_cluster }} was restored, or its disks went back.'
          runbook: docs/guides/runbook.md#the-data-went-back
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-data-went-back'

      - alert: EtcdManagerMemberDown
        expr: min by (cluster, job, etcd_cluster, member) (etcd_manager_cluster_member_healthy{role="voter"}) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.member }} of {{ $labels.etcd_cluster }} does not serve.'
          runbook: docs/guides/runbook.md#a-member-is-down
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#a-member-is-down'

      # A spare takes over after 30 minutes, by default.
      - alert: EtcdManagerMemberStaysDown
        expr: min by (cluster, job, etcd_cluster, member) (etcd_manager_cluster_member_healthy{role="voter"}) == 0
        for: 45m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.member }} of {{ $labels.etcd_cluster }} has not served for 45 minutes, and nothing has replaced it.'
          runbook: docs/guides/runbook.md#a-member-is-down
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#a-member-is-down'

      - alert: EtcdManagerDegraded
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_cluster_health{state="degraded"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.etcd_cluster }} is degraded.'
          runbook: docs/guides/runbook.md#the-cluster-is-degraded
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-cluster-is-degraded'

      - alert: EtcdManagerNoLeader
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_is_leader) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The daemons of {{ $labels.etcd_cluster }} have no leader, so nothing is repaired.'
          runbook: docs/guides/runbook.md#the-daemons-have-no-leader
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-daemons-have-no-leader'

      - alert: EtcdManagerStillNoLeader
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_is_leader) == 0
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: 'The daemons of {{ $labels.etcd_cluster }} have had no leader for half an hour.'
          runbook: docs/guides/runbook.md#the-daemons-have-no-leader
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-daemons-have-no-leader'

      - alert: EtcdManagerLeaderStalled
        expr: time() - max by (cluster, job, etcd_cluster) (etcd_manager_cluster_observed_timestamp_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The leader of {{ $labels.etcd_cluster }} has stopped looking at the cluster.'
          runbook: docs/guides/runbook.md#the-daemons-have-no-leader
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-daemons-have-no-leader'

      - alert: EtcdManagerDaemonDown
        expr: up == 0 and on (cluster, job, instance) max_over_time(etcd_manager_build_info[1d])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The daemon at {{ $labels.instance }} does not answer.'
          runbook: docs/guides/runbook.md#a-daemon-is-down
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#a-daemon-is-down'

      - alert: EtcdManagerNoVolume
        expr: etcd_manager_has_volume == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The daemon at {{ $labels.instance }} has no volume.'
          runbook: docs/guides/runbook.md#a-daemon-has-no-volume
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#a-daemon-has-no-volume'

      - alert: EtcdManagerEtcdCrashing
        expr: etcd_manager_etcd_start_failures >= 3
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'etcd keeps exiting at {{ $labels.instance }}.'
          runbook: docs/guides/runbook.md#etcd-keeps-exiting
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#etcd-keeps-exiting'

      - alert: EtcdManagerCorrupt
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_etcd_alarm{type="CORRUPT"}) == 1
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.etcd_cluster }} has raised its CORRUPT alarm.'
          runbook: docs/guides/runbook.md#the-members-data-differs
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-members-data-differs'

      - alert: EtcdManagerDiverged
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_cluster_hashes_differ) == 1
        labels: { severity: critical }
        annotations:
          summary: 'The members of {{ $labels.etcd_cluster }} hold different data.'
          runbook: docs/guides/runbook.md#the-members-data-differs
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-members-data-differs'

  - name: etcd-manager-operations
    rules:
      - alert: EtcdManagerOperationStuck
        expr: time() - min by (cluster, job, etcd_cluster, kind) (etcd_manager_operation_start_timestamp_seconds{kind!="import"}) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The {{ $labels.kind }} of {{ $labels.etcd_cluster }} has run for over an hour.'
          runbook: docs/guides/runbook.md#an-operation-does-not-finish
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#an-operation-does-not-finish'

      - alert: EtcdManagerOperationFailed
        expr: time() - max by (cluster, job, etcd_cluster, kind) (etcd_manager_operation_last_finish_timestamp_seconds{result="failed"}) < 3600
        labels: { severity: warning }
        annotations:
          summary: 'The {{ $labels.kind }} of {{ $labels.etcd_cluster }} failed.'
          runbook: docs/guides/runbook.md#an-operation-failed
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#an-operation-failed'

      - alert: EtcdManagerRestored
        expr: time() - max by (cluster, job, etcd_cluster, kind) (etcd_manager_operation_last_finish_timestamp_seconds{kind=~"restore|restore-prefix|recover", result="done"}) < 3600
        labels: { severity: warning }
        annotations:
          summary: 'A {{ $labels.kind }} has changed the data of {{ $labels.etcd_cluster }}.'
          runbook: docs/guides/runbook.md#the-data-went-back
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-data-went-back'

      - alert: EtcdManagerMaintenanceWaiting
        expr: max by (cluster, job, etcd_cluster, kind) (etcd_manager_operation_pending) == 1
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: 'The {{ $labels.kind }} of {{ $labels.etcd_cluster }} has waited for six hours.'
          runbook: docs/guides/runbook.md#an-operation-does-not-finish
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#an-operation-does-not-finish'

      - alert: EtcdManagerPaused
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_cluster_paused) == 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: 'Automatic repair of {{ $labels.etcd_cluster }} is paused.'
          runbook: docs/guides/runbook.md#repair-is-paused
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#repair-is-paused'

  - name: etcd-manager-backups
    rules:
      - alert: EtcdManagerStoreUnreachable
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_store_reachable) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The backup store of {{ $labels.etcd_cluster }} cannot be read.'
          runbook: docs/guides/runbook.md#the-store-is-unreachable
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-store-is-unreachable'

      - alert: EtcdManagerStoreStaysUnreachable
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_store_reachable) == 0
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: 'The store of {{ $labels.etcd_cluster }} has been out of reach for half an hour, so nothing is backed up or repaired.'
          runbook: docs/guides/runbook.md#the-store-is-unreachable
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-store-is-unreachable'

      - alert: EtcdManagerBackupFailing
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_backup_failures) >= 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Backups of {{ $labels.etcd_cluster }} keep failing.'
          runbook: docs/guides/runbook.md#backups-fail-or-are-overdue
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#backups-fail-or-are-overdue'

      - alert: EtcdManagerBackupOverdue
        expr: |
          time() - max by (cluster, job, etcd_cluster) (etcd_manager_backup_last_success_timestamp_seconds)
          > 2 * max by (cluster, job, etcd_cluster) (etcd_manager_backup_interval_seconds > 0) + 300
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.etcd_cluster }} has had no good backup for two intervals.'
          runbook: docs/guides/runbook.md#backups-fail-or-are-overdue
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#backups-fail-or-are-overdue'

      - alert: EtcdManagerNoBackupDuty
        expr: |
          max by (cluster, job, etcd_cluster) (etcd_manager_has_backup_duty) == 0
          and max by (cluster, job, etcd_cluster) (etcd_manager_ready) == 1
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.etcd_cluster }} serves clients, but no daemon takes backups.'
          runbook: docs/guides/runbook.md#backups-fail-or-are-overdue
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#backups-fail-or-are-overdue'

      - alert: EtcdManagerKeysFell
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_backup_keys_fell) == 1
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.etcd_cluster }} has lost half its keys since a recent backup.'
          runbook: docs/guides/runbook.md#the-key-count-fell
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-key-count-fell'

      - alert: EtcdManagerDrillFailed
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_drill_failed) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The newest backup of {{ $labels.etcd_cluster }} did not restore in a drill.'
          runbook: docs/guides/runbook.md#no-restore-is-proven
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#no-restore-is-proven'

      - alert: EtcdManagerRestoreUnproven
        expr: |
          time() - max by (cluster, job, etcd_cluster) (etcd_manager_drill_last_success_timestamp_seconds)
          > 2 * max by (cluster, job, etcd_cluster) (etcd_manager_drill_interval_seconds > 0)
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: 'No backup of {{ $labels.etcd_cluster }} has been proven for two drill intervals.'
          runbook: docs/guides/runbook.md#no-restore-is-proven
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#no-restore-is-proven'

      - alert: EtcdManagerJournalBehind
        expr: |
          max by (cluster, job, etcd_cluster) (etcd_manager_journal_lag_seconds)
          > 2 * max by (cluster, job, etcd_cluster) (etcd_manager_journal_interval_seconds) + 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Recent writes to {{ $labels.etcd_cluster }} are not in the store.'
          runbook: docs/guides/runbook.md#the-journal-is-behind
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-journal-is-behind'

      - alert: EtcdManagerJournalGap
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_journal_open_gaps) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The journal of {{ $labels.etcd_cluster }} has a gap that no backup follows.'
          runbook: docs/guides/runbook.md#the-journal-is-behind
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-journal-is-behind'

      - alert: EtcdManagerMirrorBehind
        expr: |
          max by (cluster, job, etcd_cluster) (etcd_manager_mirror_lag_seconds) > 600
          or max by (cluster, job, etcd_cluster) (etcd_manager_mirror_failing) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The mirror of {{ $labels.etcd_cluster }} is not kept in step.'
          runbook: docs/guides/runbook.md#the-mirror-is-behind
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-mirror-is-behind'

      - alert: EtcdManagerMirrorDrillFailed
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_mirror_drill_failed) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'A restore of {{ $labels.etcd_cluster }} from its mirror failed.'
          runbook: docs/guides/runbook.md#the-mirror-is-behind
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-mirror-is-behind'

  - name: etcd-manager-hosts
    rules:
      - alert: EtcdManagerCertificateExpiring
        expr: etcd_manager_certificate_warning == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.path }} at {{ $labels.instance }} needs attention.'
          runbook: docs/guides/runbook.md#a-certificate-is-expiring
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#a-certificate-is-expiring'

      - alert: EtcdManagerCertificateAboutToExpire
        expr: |
          (etcd_manager_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
          and etcd_manager_certificate_warning == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.path }} at {{ $labels.instance }} has less than a week left.'
          runbook: docs/guides/runbook.md#a-certificate-is-expiring
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#a-certificate-is-expiring'

      - alert: EtcdManagerDatabaseNearQuota
        expr: etcd_manager_db_size_bytes / etcd_manager_db_quota_bytes > 0.8
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The database at {{ $labels.instance }} is over 80% of its quota.'
          runbook: docs/guides/runbook.md#the-database-is-near-its-quota
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-database-is-near-its-quota'

      - alert: EtcdManagerDatabaseFull
        expr: max by (cluster, job, etcd_cluster) (etcd_manager_etcd_alarm{type="NOSPACE"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.etcd_cluster }} has reached its quota and refuses writes.'
          runbook: docs/guides/runbook.md#the-database-is-near-its-quota
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#the-database-is-near-its-quota'

      - alert: EtcdManagerVolumeLow
        expr: |
          etcd_manager_volume_free_bytes < 2 * etcd_manager_db_size_bytes + 256 * 2^20
          or etcd_manager_volume_free_bytes < 0.1 * etcd_manager_volume_size_bytes
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The volume at {{ $labels.instance }} is short of space.'
          runbook: docs/guides/runbook.md#a-volume-is-filling
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#a-volume-is-filling'

      - alert: EtcdManagerVolumeFull
        expr: etcd_manager_volume_free_bytes < 128 * 2^20
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The volume at {{ $labels.instance }} has too little room for etcd's log."
          runbook: docs/guides/runbook.md#a-volume-is-filling
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#a-volume-is-filling'

      - alert: EtcdManagerAwsFailing
        expr: |
          sum without (operation, result) (rate(etcd_manager_aws_requests_total{result=~"denied|throttled|failed"}[10m]))
          / sum without (operation, result) (rate(etcd_manager_aws_requests_total[10m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Over a quarter of the {{ $labels.service }} requests from {{ $labels.instance }} fail.'
          runbook: docs/guides/runbook.md#aws-requests-fail
          runbook_url: '{{ or $externalLabels.etcd_docs_url "file:///opt/etcd-manager/docs" }}/guides/runbook.md#aws-requests-fail'
