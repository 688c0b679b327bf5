# Prometheus alert rules for clew. One job is one cluster. alerts_test.yml shows each firing and silent.
#
# Only the leader describes the cluster. last_over_time carries its gauges across a restart or a failover,
# which would otherwise start an alert's clock again.
groups:
  - name: clew-cluster
    rules:
      # 90%, because the last container seldom fits exactly.
      - alert: ClewQueueFull
        expr: |
          max by (job, queue) (
              last_over_time(clew_queue_used{leaf="true"}[2m]) / (last_over_time(clew_queue_maximum{leaf="true"}[2m]) > 0)
            and
              last_over_time(clew_queue_pending{leaf="true"}[2m]) > 0
          ) >= 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} holds {{ $value | humanizePercentage }} of its maximum and asks for more.
          runbook: Find its largest users with `clew usage --by app --since 1h`; raise its maximum and run `clew rmadmin -refreshQueues`, or add nodes.

      # A queue that has its guarantee of any one resource is not starved.
      - alert: ClewQueueStarved
        expr: |
          max by (job, queue) (
            last_over_time(clew_queue_used{leaf="true"}[2m]) / (last_over_time(clew_queue_guaranteed{leaf="true"}[2m]) > 0)
          ) < 0.8
          and on (job, queue) last_over_time(clew_queue_pending{leaf="true"}[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} waits with {{ $value | humanizePercentage }} of its guarantee.
          runbook: Run `clew explain` on one of its applications; if other queues hold its room, turn preemption on.

      - alert: ClewApplicationStuck
        expr: max by (job, queue) (last_over_time(clew_queue_longest_wait_seconds[2m])) > 1800
        labels: {severity: warning}
        annotations:
          summary: An application in {{ $labels.queue }} has waited {{ $value | humanizeDuration }} for a container.
          runbook: Find it with `clew application -list`; `clew explain` gives the reason and the setting to change.

      # A lost node stays listed, so this looks at growth. It ends when the node returns, or after an hour.
      - alert: ClewNodeLost
        expr: |
          max by (job) (last_over_time(clew_nodes{state="lost"}[2m]))
          - min by (job) (min_over_time(clew_nodes{state="lost"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Nodes lost in the last hour, with their containers: {{ $value }}."
          runbook: Name them with `clew node -list -states LOST`, check each machine and its network, and start `clew nm` again on the same --data.

      # The pause begins at half of the expiry time and is worth a look however short, so there is no delay.
      - alert: ClewNodeExpiryPaused
        expr: |
          max by (job) (max_over_time(clew_nodes_silent[2m]))
          and on (job) max_over_time(clew_nodes_expiry_paused[2m]) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes are silent together, so none is taken for lost for up to 15 minutes."
          runbook: Check the network between the manager and the nodes that `clew node -list` marks; if they are gone for good, exclude them and run `clew rmadmin -refreshNodes`.

      - alert: ClewNodeUnhealthy
        expr: max by (job) (last_over_time(clew_nodes{state="unhealthy"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that are unhealthy, and take no work: {{ $value }}."
          runbook: Read their reports with `clew node -list -states UNHEALTHY`; each comes back by itself once its checks pass.

  - name: clew-managers
    rules:
      # The share of the time, so that a log that comes and goes counts too.
      - alert: ClewLogFailing
        expr: max by (job) (avg_over_time(clew_log_stalled[2m])) >= 0.5
        labels: {severity: critical}
        annotations:
          summary: The log takes no commits. Containers go on, but nothing is accepted or scheduled.
          runbook: Read the cause in the manager's output, and repair the brokers or the disk under --data; the manager resumes by itself.

      # A manager that is down has no series, so the rule remembers the clusters of the last day.
      - alert: ClewNoLeader
        expr: |
          (group by (job) (last_over_time(clew_leader[1d])) unless on (job) clew_leader == 1)
          or absent_over_time(clew_leader[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Prometheus reaches no manager that leads.
          runbook: Check Prometheus's targets and token, then each manager's /readyz; start any manager that is down.

      - alert: ClewProjectionsLagging
        expr: clew_projections_lag_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The projections of {{ $labels.instance }} are {{ $value | humanizeDuration }} behind the log.
          runbook: Check the space and speed of the disk under --data; during a rebuild, the manager's output shows the progress.

      - alert: ClewTraceExportLagging
        expr: max by (job) (last_over_time(clew_trace_export_lag_seconds[2m])) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Traces are {{ $value | humanizeDuration }} behind the log.
          runbook: Repair the collector that --otlp names; the spans wait in the log, and follow by themselves.
