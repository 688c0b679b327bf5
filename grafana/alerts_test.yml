# promtool test rules grafana/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a queue is full only while it asks for more, and a failover does not start the clock again
    interval: 1m
    input_series:
      - {series: 'clew_queue_used{job="c", instance="a", queue="root.full", leaf="true", resource="vcores"}', values: 95x7 stale}
      - {series: 'clew_queue_maximum{job="c", instance="a", queue="root.full", leaf="true", resource="vcores"}', values: 100x7 stale}
      - {series: 'clew_queue_pending{job="c", instance="a", queue="root.full", leaf="true", resource="vcores"}', values: 8x7 stale}
      - {series: 'clew_queue_used{job="c", instance="b", queue="root.full", leaf="true", resource="vcores"}', values: _x9 95x20}
      - {series: 'clew_queue_maximum{job="c", instance="b", queue="root.full", leaf="true", resource="vcores"}', values: _x9 100x20}
      - {series: 'clew_queue_pending{job="c", instance="b", queue="root.full", leaf="true", resource="vcores"}', values: _x9 8x10 0x9}
      - {series: 'clew_queue_used{job="c", queue="root.content", leaf="true", resource="vcores"}', values: 100x30}
      - {series: 'clew_queue_maximum{job="c", queue="root.content", leaf="true", resource="vcores"}', values: 100x30}
      - {series: 'clew_queue_pending{job="c", queue="root.content", leaf="true", resource="vcores"}', values: 0x30}
      - {series: 'clew_queue_used{job="c", queue="root.roomy", leaf="true", resource="vcores"}', values: 80x30}
      - {series: 'clew_queue_maximum{job="c", queue="root.roomy", leaf="true", resource="vcores"}', values: 100x30}
      - {series: 'clew_queue_pending{job="c", queue="root.roomy", leaf="true", resource="vcores"}', values: 8x30}
    alert_rule_test:
      - {alertname: ClewQueueFull, eval_time: 14m}
      - alertname: ClewQueueFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: c, queue: root.full}
            exp_annotations:
              summary: Queue root.full holds 95% of its maximum and asks for more.
              runbook: Find its largest users with `clew usage --by app --since 1h`; raise its maximum and run `clew rmadmin -refreshQueues`, or add nodes.
      - {alertname: ClewQueueFull, eval_time: 22m}

  - name: a queue is starved only if it waits and lacks its guarantee of every resource
    interval: 1m
    input_series:
      - {series: 'clew_queue_used{job="c", queue="root.starved", leaf="true", resource="vcores"}', values: 10x14 40x9}
      - {series: 'clew_queue_guaranteed{job="c", queue="root.starved", leaf="true", resource="vcores"}', values: 40x24}
      - {series: 'clew_queue_pending{job="c", queue="root.starved", leaf="true", resource="vcores"}', values: 50x24}
      - {series: 'clew_queue_used{job="c", queue="root.idle", leaf="true", resource="vcores"}', values: 0x24}
      - {series: 'clew_queue_guaranteed{job="c", queue="root.idle", leaf="true", resource="vcores"}', values: 40x24}
      - {series: 'clew_queue_pending{job="c", queue="root.idle", leaf="true", resource="vcores"}', values: 0x24}
      - {series: 'clew_queue_used{job="c", queue="root.served", leaf="true", resource="vcores"}', values: 1x24}
      - {series: 'clew_queue_guaranteed{job="c", queue="root.served", leaf="true", resource="vcores"}', values: 40x24}
      - {series: 'clew_queue_pending{job="c", queue="root.served", leaf="true", resource="vcores"}', values: 1x24}
      - {series: 'clew_queue_used{job="c", queue="root.served", leaf="true", resource="memory_mb"}', values: 4096x24}
      - {series: 'clew_queue_guaranteed{job="c", queue="root.served", leaf="true", resource="memory_mb"}', values: 4096x24}
      - {series: 'clew_queue_used{job="c", queue="root.unpromised", leaf="true", resource="vcores"}', values: 0x24}
      - {series: 'clew_queue_guaranteed{job="c", queue="root.unpromised", leaf="true", resource="vcores"}', values: 0x24}
      - {series: 'clew_queue_pending{job="c", queue="root.unpromised", leaf="true", resource="vcores"}', values: 5x24}
    alert_rule_test:
      - {alertname: ClewQueueStarved, eval_time: 9m}
      - alertname: ClewQueueStarved
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: c, queue: root.starved}
            exp_annotations:
              summary: Queue root.starved waits with 25% of its guarantee.
              runbook: Run `clew explain` on one of its applications; if other queues hold its room, turn preemption on.
      - {alertname: ClewQueueStarved, eval_time: 16m}

  - name: an application is stuck after half an hour
    interval: 1m
    input_series:
      - {series: 'clew_queue_longest_wait_seconds{job="c", queue="root.a"}', values: 0+60x35 0x5}
      - {series: 'clew_queue_longest_wait_seconds{job="c", queue="root.b"}', values: 600x40}
    alert_rule_test:
      - {alertname: ClewApplicationStuck, eval_time: 30m}
      - alertname: ClewApplicationStuck
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: c, queue: root.a}
            exp_annotations:
              summary: An application in root.a has waited 31m 0s for a container.
              runbook: Find it with `clew application -list`; `clew explain` gives the reason and the setting to change.
      - {alertname: ClewApplicationStuck, eval_time: 37m}

  - name: a lost node alerts for an hour or until it returns, and one lost long ago does not
    interval: 1m
    input_series:
      - {series: 'clew_nodes{job="gone", state="lost"}', values: 3x9 5x80}
      - {series: 'clew_nodes{job="back", state="lost"}', values: 0x9 1x4 0x75}
      - {series: 'clew_nodes{job="back", state="shutdown"}', values: 0+1x90}
    alert_rule_test:
      - {alertname: ClewNodeLost, eval_time: 9m}
      - alertname: ClewNodeLost
        eval_time: 10m
        exp_alerts:
          - &gone
            exp_labels: {severity: warning, job: gone}
            exp_annotations:
              summary: "Nodes lost in the last hour, with their containers: 2."
              runbook: &lost Name them with `clew node -list -states LOST`, check each machine and its network, and start `clew nm` again on the same --data.
          - exp_labels: {severity: warning, job: back}
            exp_annotations: {summary: "Nodes lost in the last hour, with their containers: 1.", runbook: *lost}
      - {alertname: ClewNodeLost, eval_time: 20m, exp_alerts: [*gone]}
      - {alertname: ClewNodeLost, eval_time: 75m}

  - name: a pause of expiry alerts at once, and a few silent nodes do not
    interval: 1m
    input_series:
      - {series: 'clew_nodes_silent{job="cut", instance="a"}', values: 0x4 40x4 0x10}
      - {series: 'clew_nodes_expiry_paused{job="cut", instance="a"}', values: 0x4 1x4 0x10}
      - {series: 'clew_nodes_silent{job="few", instance="b"}', values: 3x20}
      - {series: 'clew_nodes_expiry_paused{job="few", instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: ClewNodeExpiryPaused, eval_time: 4m}
      - alertname: ClewNodeExpiryPaused
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: cut}
            exp_annotations:
              summary: 40 nodes are silent together, so none is taken for lost for up to 15 minutes.
              runbook: Check the network between the manager and the nodes that `clew node -list` marks; if they are gone for good, exclude them and run `clew rmadmin -refreshNodes`.
      - {alertname: ClewNodeExpiryPaused, eval_time: 12m}

  - name: a node alerts when it stays unhealthy, and not when it is decommissioning
    interval: 1m
    input_series:
      - {series: 'clew_nodes{job="c", state="unhealthy"}', values: 1x2 0x2 2x9 0x5}
      - {series: 'clew_nodes{job="c", state="decommissioning"}', values: 5x21}
    alert_rule_test:
      - {alertname: ClewNodeUnhealthy, eval_time: 10m}
      - alertname: ClewNodeUnhealthy
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: c}
            exp_annotations:
              summary: "Nodes that are unhealthy, and take no work: 2."
              runbook: Read their reports with `clew node -list -states UNHEALTHY`; each comes back by itself once its checks pass.
      - {alertname: ClewNodeUnhealthy, eval_time: 17m}

  - name: the log fails when it stalls for long, and not for a broker's election
    interval: 15s
    input_series:
      - {series: 'clew_log_stalled{job="c", instance="a"}', values: 0x11 1 0x14 1x15 0x20}
    alert_rule_test:
      - {alertname: ClewLogFailing, eval_time: 3m}
      - alertname: ClewLogFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, job: c}
            exp_annotations:
              summary: The log takes no commits. Containers go on, but nothing is accepted or scheduled.
              runbook: Read the cause in the manager's output, and repair the brokers or the disk under --data; the manager resumes by itself.
      - {alertname: ClewLogFailing, eval_time: 14m}

  - name: there is no leader when all are standbys or all are down, but a failover is silent
    interval: 1m
    input_series:
      - {series: 'clew_leader{job="failover", instance="a"}', values: 1x4 stale}
      - {series: 'clew_leader{job="failover", instance="b"}', values: 0x5 1x10}
      - {series: 'clew_leader{job="standbys", instance="a"}', values: 1x9 0x6}
      - {series: 'clew_leader{job="down", instance="a"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: ClewNoLeader, eval_time: 5m}
      - {alertname: ClewNoLeader, eval_time: 6m}
      - alertname: ClewNoLeader
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: standbys}
            exp_annotations: &leaderless
              summary: Prometheus reaches no manager that leads.
              runbook: Check Prometheus's targets and token, then each manager's /readyz; start any manager that is down.
          - {exp_labels: {severity: critical, job: down}, exp_annotations: *leaderless}

  - name: there is no leader when no manager was ever scraped
    interval: 1m
    input_series:
      - {series: 'up{job="c", instance="a"}', values: 0x5}
    alert_rule_test:
      - {alertname: ClewNoLeader, eval_time: 2m, exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *leaderless}]}

  - name: projections lag when they stay behind, and not for a burst
    interval: 1m
    input_series:
      - {series: 'clew_projections_lag_seconds{job="c", instance="slow"}', values: 90x9 0x5}
      - {series: 'clew_projections_lag_seconds{job="c", instance="busy"}', values: 0x4 90x2 5x7}
    alert_rule_test:
      - {alertname: ClewProjectionsLagging, eval_time: 4m}
      - alertname: ClewProjectionsLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: c, instance: slow}
            exp_annotations:
              summary: The projections of slow are 1m 30s behind the log.
              runbook: Check the space and speed of the disk under --data; during a rebuild, the manager's output shows the progress.
      - {alertname: ClewProjectionsLagging, eval_time: 11m}

  - name: the export of traces lags while the collector is down
    interval: 1m
    input_series:
      - {series: 'clew_trace_export_lag_seconds{job="c", instance="a"}', values: 0+60x14 0x5}
    alert_rule_test:
      - {alertname: ClewTraceExportLagging, eval_time: 10m}
      - alertname: ClewTraceExportLagging
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: c}
            exp_annotations:
              summary: Traces are 12m 0s behind the log.
              runbook: Repair the collector that --otlp names; the spans wait in the log, and follow by themselves.
      - {alertname: ClewTraceExportLagging, eval_time: 16m}
