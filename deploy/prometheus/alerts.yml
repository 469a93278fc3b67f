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
          summary: Model {{ $labels.model }} has lost ten points of retained accuracy in a day.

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
