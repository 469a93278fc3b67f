groups:
  - name: sedem-daemon
    rules:
      - alert: SedemDown
        expr: up{job="sedem"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon at {{ $labels.instance }} does not answer.

      - alert: SedemModelUnloadable
        expr: sedem_model_up == 0
        labels: {severity: critical}
        annotations:
          summary: Model {{ $labels.model }} cannot be loaded; `sedem model list` says why.

      - alert: SedemMetricsWithheld
        expr: sedem_model_series_withheld == 1
        labels: {severity: warning}
        annotations:
          summary: Scrapes of {{ $labels.instance }} need a token that covers every model.

      # A series appears with its first failure already counted, which increase() would miss.
      - alert: SedemCallsFailing
        expr: |
          sum by (instance) (
            increase(sedem_requests_total{code=~"INTERNAL|DATA_LOSS|RESOURCE_EXHAUSTED"}[10m]) > 0
            or sedem_requests_total{code=~"INTERNAL|DATA_LOSS|RESOURCE_EXHAUSTED"}
              unless sedem_requests_total offset 10m
          )
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.instance }} hit a fault, a limit or a full disk.

      - alert: SedemCheckpointsFailing
        expr: increase(sedem_checkpoint_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model }} cannot write checkpoints, so its log is growing.

      - alert: SedemRebuildsFailing
        expr: increase(sedem_rebuild_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model }} cannot be rebuilt, so its deleted samples are not erased.

      - alert: SedemSlowPredictions
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (
            rate(sedem_request_duration_seconds_bucket{method=~"Predict|ModelInfer"}[5m])
          )) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of predictions at {{ $labels.instance }} take more than a second.

  # What counts as good accuracy depends on the data, so a model is held to its own past.
  - name: sedem-model
    rules:
      - alert: SedemForgetting
        expr: sedem_retained_accuracy < quantile_over_time(0.9, sedem_retained_accuracy[1d]) - 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model }} has lost ten points of mean recall in a day.

      - alert: SedemAccuracyDropped
        expr: sedem_prequential_accuracy < avg_over_time(sedem_prequential_accuracy[1d]) - 0.15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model }} is 15 points below its usual accuracy on new samples.

      - alert: SedemManyUnknowns
        expr: |
          increase(sedem_unknown_predictions_total[15m])
            / (increase(sedem_predictions_total[15m]) >= 100) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the queries to model {{ $labels.model }} are unknown to it.

      # A rollback lowers this counter, and increase() would count all that is left as new.
      - alert: SedemAnswerChanged
        expr: sedem_drifts_total{kind="new_answer"} > min_over_time(sedem_drifts_total[30m])
        labels: {severity: info}
        annotations:
          summary: Model {{ $labels.model }} now gives another label to samples that it knew.

      - alert: SedemInputsMisfit
        expr: count by (model) (sedem_misfit_input) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Inputs of model {{ $labels.model }} no longer fit its stem; its status names them.

  - name: sedem-cascade
    rules:
      - alert: SedemPromiseBroken
        expr: sedem_cascade_agreement_high < sedem_cascade_target_accuracy
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Audits show that model {{ $labels.model }} misses its target accuracy.

      - alert: SedemTeacherInconsistent
        expr: sedem_cascade_teacher_inconsistent == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The teacher of model {{ $labels.model }} is too inconsistent for its target.

  - name: sedem-replicas
    rules:
      - alert: SedemPublishingFailing
        expr: increase(sedem_publish_failures_total[1m]) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The writer at {{ $labels.instance }} cannot publish; its log says why.

      - alert: SedemFollowingFailing
        expr: count by (job) (increase(sedem_follow_failures_total[1m]) > 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the replicas cannot load the latest snapshots; their logs say why."

      # Raise this with a --publish-interval of over two minutes.
      - alert: SedemReplicasStale
        expr: max by (model) (sedem_replica_lag_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: A replica of model {{ $labels.model }} is over five minutes out of date.

  - name: sedem-kafka
    rules:
      # A backlog that is being worked off is no cause for alarm.
      - alert: SedemKafkaLagging
        expr: |
          sum by (group) (sedem_kafka_lag) > 1000
            and sum by (group) (sedem_kafka_lag) >= sum by (group) (sedem_kafka_lag offset 5m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} is over 1,000 messages behind, and not catching up.

      - alert: SedemKafkaRefusing
        expr: |
          sum by (group) (increase(sedem_kafka_refused_total[15m]))
            / sum by (group) (increase(sedem_kafka_messages_total[15m])) > 0.005
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} refuses over 0.5% of its messages; its log says why.

      - alert: SedemKafkaWaiting
        expr: max by (group, peer) (sedem_kafka_waiting) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} is waiting for the {{ $labels.peer }}.

      # A gap is mostly found at the start, before the first scrape.
      - alert: SedemKafkaGap
        expr: |
          sum by (group) (
            increase(sedem_kafka_gaps_total[1h]) > 0
            or sedem_kafka_gaps_total > 0 unless sedem_kafka_gaps_total offset 1h
          )
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} has gone on past messages that it never read.

      - alert: SedemKafkaStopped
        expr: |
          group by (group) (present_over_time(sedem_kafka_messages_total[6h]))
            unless group by (group) (sedem_kafka_messages_total)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Group {{ $labels.group }} has no consumer left; the last one's log says why.
