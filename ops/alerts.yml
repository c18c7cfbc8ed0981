# Prometheus alert rules. docs/runbook.md has an entry for each, and docs/monitoring.md says how to load them.
# Every process of a deployment reports the shared state's figures, so the rules take their maximum within a job.
groups:
  - name: tenant-cdc
    rules:
      - alert: TenantCdcDown
        expr: up{job="tenant-cdc"} == 0 or on () absent(tenant_cdc_healthy)
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "A tenant-cdc process does not answer."
          runbook: docs/runbook.md#tenantcdcdown

      - alert: TenantCdcUnhealthy
        expr: tenant_cdc_healthy == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A source or the loader has stopped or stalled on {{ $labels.instance }}."
          runbook: docs/runbook.md#tenantcdcunhealthy

      - alert: TenantCdcStateUnreachable
        expr: tenant_cdc_state_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read the state."
          runbook: docs/runbook.md#tenantcdcstateunreachable

      - alert: TenantCdcDiskFilling
        expr: tenant_cdc_disk_free_ratio < 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Less than a tenth of the data folder's disk is free on {{ $labels.instance }}."
          runbook: docs/runbook.md#tenantcdcdiskfilling

      - alert: TenantCdcSourceNotRouted
        expr: |
          max by (job, source) (tenant_cdc_source_has_router) == 0
          or time() - max by (job, source) (tenant_cdc_source_last_poll_timestamp_seconds) > 180
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "No process is polling source {{ $labels.source }}."
          runbook: docs/runbook.md#tenantcdcsourcenotrouted

      - alert: TenantCdcSourceFailing
        expr: max by (job, source) (tenant_cdc_source_failing) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Routing of source {{ $labels.source }} keeps failing."
          runbook: docs/runbook.md#tenantcdcsourcefailing

      - alert: TenantCdcSourceHoldsLog
        expr: max by (job, source) (tenant_cdc_source_held_log_bytes) > 5e9
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The database of source {{ $labels.source }} keeps more than 5 GB of log for it."
          runbook: docs/runbook.md#tenantcdcsourceholdslog

      - alert: TenantCdcTableStopped
        expr: max by (job, source) (tenant_cdc_source_tables{state="stopped"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A table of source {{ $labels.source }} is not being read."
          runbook: docs/runbook.md#tenantcdctablestopped

      - alert: TenantCdcSourceSilent
        expr: max by (job, source) (rate(tenant_cdc_events_received_total[10m])) == 0
        for: 50m
        labels: { severity: warning }
        annotations:
          summary: "Source {{ $labels.source }} has sent nothing for an hour."
          runbook: docs/runbook.md#tenantcdcsourcesilent

      - alert: TenantCdcRoutingLag
        expr: |
          max by (job, source) (tenant_cdc_source_lag_seconds) > 300
          and max by (job, source) (rate(tenant_cdc_events_received_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Events of source {{ $labels.source }} are routed more than 5 minutes after their commit."
          runbook: docs/runbook.md#tenantcdcroutinglag

      - alert: TenantCdcQuarantine
        expr: |
          max by (job, source, reason) (
            tenant_cdc_held_events{reason!~"missing_parent|unsettled|position_regressed"}
          ) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Events of source {{ $labels.source }} are held for {{ $labels.reason }}."
          runbook: docs/runbook.md#tenantcdcquarantine

      - alert: TenantCdcRegistryFailing
        expr: max by (job) (tenant_cdc_registry_failing) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The registry queries keep failing, so new customers are not added."
          runbook: docs/runbook.md#tenantcdcregistryfailing

      - alert: TenantCdcRegistryRefused
        expr: max by (job) (tenant_cdc_registry_rows{outcome="refused"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Rows of the registry queries are refused."
          runbook: docs/runbook.md#tenantcdcregistryrefused

      - alert: TenantCdcPositionRegressed
        expr: max by (job, source) (tenant_cdc_held_events{reason="position_regressed"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The positions of source {{ $labels.source }} went back, as after a failover."
          runbook: docs/runbook.md#tenantcdcpositionregressed

      - alert: TenantCdcParentsMissing
        expr: |
          max by (job, source) (tenant_cdc_held_events{reason="missing_parent"}) > 0
          and on (job) max by (job) (tenant_cdc_oldest_held_seconds) > 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Events of source {{ $labels.source }} wait for parents that have not come."
          runbook: docs/runbook.md#tenantcdcparentsmissing

      - alert: TenantCdcLoadingLag
        expr: max by (job) (tenant_cdc_overdue_batch_seconds) > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A working tenant has a batch that is more than 5 minutes overdue."
          runbook: docs/runbook.md#tenantcdcloadinglag

      - alert: TenantCdcTenantFailing
        expr: max by (job) (tenant_cdc_tenants{state="failing"}) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "A tenant's warehouse keeps failing."
          runbook: docs/runbook.md#tenantcdctenantfailing

      - alert: TenantCdcTenantWaiting
        expr: |
          max by (job, state) (tenant_cdc_oldest_pending_batch_seconds{state=~"unregistered|inactive|paused"}) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A tenant that is {{ $labels.state }} has had batches waiting for an hour."
          runbook: docs/runbook.md#tenantcdctenantwaiting

      - alert: TenantCdcLakeFailing
        expr: max by (job) (tenant_cdc_lake_failing_tenants) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "A tenant's batches cannot be written to the lake, and build up in the state."
          runbook: docs/runbook.md#tenantcdclakefailing

      - alert: TenantCdcFailedRows
        expr: max by (job) (tenant_cdc_failed_rows) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A warehouse lacks rows that it could not hold."
          runbook: docs/runbook.md#tenantcdcfailedrows

      - alert: TenantCdcSchemaDrift
        expr: max by (job, source, kind) (tenant_cdc_schema_drift) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A table of source {{ $labels.source }} has drifted ({{ $labels.kind }})."
          runbook: docs/runbook.md#tenantcdcschemadrift
