# promtool test rules ops/alerts.test.yml
# Each case lists every alert that fires at that moment, so it also shows which ones do not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: A busy pipeline with early children and a short pause raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="tenant-cdc",instance="a"}', values: 1x120 }
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x120 }
      - { series: 'tenant_cdc_state_up{instance="a"}', values: 1x120 }
      - { series: 'tenant_cdc_disk_free_ratio{instance="a"}', values: 0.5x120 }
      - { series: 'tenant_cdc_source_has_router{instance="a",source="kds"}', values: 1x120 }
      - { series: 'tenant_cdc_source_failing{instance="a",source="kds"}', values: 0x120 }
      - { series: 'tenant_cdc_source_last_poll_timestamp_seconds{instance="a",source="kds"}', values: 0+60x120 }
      - { series: 'tenant_cdc_events_received_total{instance="a",source="kds"}', values: 0+500x120 }
      - { series: 'tenant_cdc_source_lag_seconds{instance="a",source="kds"}', values: 2x120 }
      - { series: 'tenant_cdc_held_events{instance="a",source="kds",reason="missing_parent"}', values: 9x120 }
      - { series: 'tenant_cdc_held_events{instance="a",source="kds",reason="position_regressed"}', values: 0x120 }
      - { series: 'tenant_cdc_held_events{instance="a",source="kds",reason="missing_store"}', values: 0x120 }
      - { series: 'tenant_cdc_oldest_held_seconds{instance="a"}', values: 3x120 }
      - { series: 'tenant_cdc_tenants{instance="a",state="ok"}', values: 4x120 }
      - { series: 'tenant_cdc_tenants{instance="a",state="failing"}', values: 0x120 }
      - { series: 'tenant_cdc_overdue_batch_seconds{instance="a"}', values: 1x120 }
      - { series: 'tenant_cdc_oldest_pending_batch_seconds{instance="a",state="paused"}', values: 900x120 }
      - { series: 'tenant_cdc_failed_rows{instance="a"}', values: 0x120 }
    promql_expr_test:
      - expr: &firing count by (alertname, instance, source, reason, state) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: []

  - name: No metrics at all
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="TenantCdcDown"}', value: 1 }

  - name: One of two processes is down
    interval: 1m
    input_series:
      - { series: 'up{job="tenant-cdc",instance="a"}', values: 1x9 }
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x9 }
      - { series: 'up{job="tenant-cdc",instance="b"}', values: 0x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="TenantCdcDown",instance="b"}', value: 1 }

  - name: A process is unhealthy, without its state, on a disk that fills
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 0x9 }
      - { series: 'tenant_cdc_state_up{instance="a"}', values: 0x9 }
      - { series: 'tenant_cdc_disk_free_ratio{instance="a"}', values: 0.05x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="TenantCdcUnhealthy",instance="a"}', value: 1 }
          - { labels: '{alertname="TenantCdcStateUnreachable",instance="a"}', value: 1 }
          - { labels: '{alertname="TenantCdcDiskFilling",instance="a"}', value: 1 }

  - name: A takeover is too short to alert, but a source without a router is not
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_source_has_router{instance="a",source="kds"}', values: 1 0 1 1 1 0x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="TenantCdcSourceNotRouted",source="kds"}', value: 1 }

  - name: A router holds its source, fails, and does not poll
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_source_has_router{instance="a",source="kds"}', values: 1x9 }
      - { series: 'tenant_cdc_source_failing{instance="a",source="kds"}', values: 1x9 }
      - { series: 'tenant_cdc_source_last_poll_timestamp_seconds{instance="a",source="kds"}', values: 0x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="TenantCdcSourceNotRouted",source="kds"}', value: 1 }
          - { labels: '{alertname="TenantCdcSourceFailing",source="kds"}', value: 1 }

  - name: Lag counts only while events arrive, and silence has its own alert
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_source_lag_seconds{instance="a",source="kds"}', values: 900x70 }
      - { series: 'tenant_cdc_events_received_total{instance="a",source="kds"}', values: 0+500x70 }
      - { series: 'tenant_cdc_source_lag_seconds{instance="a",source="quiet"}', values: 900x70 }
      - { series: 'tenant_cdc_events_received_total{instance="a",source="quiet"}', values: 7x70 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TenantCdcRoutingLag",source="kds"}', value: 1 }
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="TenantCdcRoutingLag",source="kds"}', value: 1 }
          - { labels: '{alertname="TenantCdcSourceSilent",source="quiet"}', value: 1 }

  - name: Two processes raise one alert for quarantine, and a failover comes sooner
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_held_events{instance="a",source="kds",reason="missing_store_mapping"}', values: 40x20 }
      - { series: 'tenant_cdc_held_events{instance="b",source="kds",reason="missing_store_mapping"}', values: 40x20 }
      - { series: 'tenant_cdc_held_events{instance="a",source="kds",reason="position_regressed"}', values: 3x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="TenantCdcPositionRegressed",source="kds"}', value: 1 }
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="TenantCdcPositionRegressed",source="kds"}', value: 1 }
          - { labels: '{alertname="TenantCdcQuarantine",source="kds",reason="missing_store_mapping"}', value: 1 }

  - name: A parent does not come
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_held_events{instance="a",source="kds",reason="missing_parent"}', values: 2x90 }
      - { series: 'tenant_cdc_oldest_held_seconds{instance="a"}', values: 0+60x90 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: []
      - expr: *firing
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="TenantCdcParentsMissing",source="kds"}', value: 1 }

  - name: Loading is behind, a tenant fails, and rows have failed
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_overdue_batch_seconds{instance="a"}', values: 400x20 }
      - { series: 'tenant_cdc_tenants{instance="a",state="failing"}', values: 1x20 }
      - { series: 'tenant_cdc_failed_rows{instance="a"}', values: 2x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="TenantCdcLoadingLag"}', value: 1 }
          - { labels: '{alertname="TenantCdcTenantFailing"}', value: 1 }
          - { labels: '{alertname="TenantCdcFailedRows"}', value: 1 }

  - name: Batches do not reach the lake
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_lake_failing_tenants{instance="a"}', values: 1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="TenantCdcLakeFailing"}', value: 1 }

  - name: A tenant stays paused
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_oldest_pending_batch_seconds{instance="a",state="paused"}', values: 0+60x90 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: []
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="TenantCdcTenantWaiting",state="paused"}', value: 1 }

  - name: A column is renamed
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_schema_drift{instance="a",source="kds",kind="renamed"}', values: 1x30 }
      - { series: 'tenant_cdc_schema_drift{instance="a",source="kds",kind="added"}', values: 0x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TenantCdcSchemaDrift",source="kds"}', value: 1 }

  - name: The registry queries fail
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_registry_failing{instance="a"}', values: 1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="TenantCdcRegistryFailing"}', value: 1 }

  - name: A command overrules a row of the registry queries, and later another row is refused
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_registry_rows{instance="a",outcome="overruled"}', values: 1x40 }
      - { series: 'tenant_cdc_registry_rows{instance="a",outcome="refused"}', values: 0x20 1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 24m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="TenantCdcRegistryRefused"}', value: 1 }

  - name: A replication slot holds more and more log
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_source_held_log_bytes{instance="a",source="app"}', values: 0+200000000x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="TenantCdcSourceHoldsLog",source="app"}', value: 1 }

  - name: One table waits for its snapshot, and later another stops
    interval: 1m
    input_series:
      - { series: 'tenant_cdc_healthy{instance="a"}', values: 1x90 }
      - { series: 'tenant_cdc_source_tables{instance="a",source="app",state="waiting"}', values: 1x40 }
      - { series: 'tenant_cdc_source_tables{instance="a",source="app",state="stopped"}', values: 0x20 1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="TenantCdcTableStopped",source="app"}', value: 1 }
