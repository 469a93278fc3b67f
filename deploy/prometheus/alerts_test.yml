# promtool test rules alerts_test.yml. Beside each series that must fire is one that must not.
rule_files: [alerts.yml]

tests:
  - name: a daemon that stays away, but not one that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="sedem", instance="a"}', values: 1 0x5}
      - {series: 'up{job="sedem", instance="b"}', values: 1 1 1 1 0 0}
      - {series: 'up{job="other", instance="c"}', values: 0x5}
    alert_rule_test:
      - alertname: SedemDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: sedem, instance: a}
            exp_annotations: {summary: The daemon at a does not answer.}

  - name: a model that cannot be loaded
    interval: 1m
    input_series:
      - {series: 'sedem_model_up{model="a"}', values: 0x1}
      - {series: 'sedem_model_up{model="b"}', values: 1x1}
    alert_rule_test:
      - alertname: SedemModelUnloadable
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, model: a}
            exp_annotations: {summary: Model a cannot be loaded; `sedem model list` says why.}

  - name: a first failure and a further one, but not an old one or a caller's mistake
    interval: 1m
    input_series:
      - {series: 'sedem_requests_total{instance="a", code="INTERNAL"}', values: _x18 1x2}
      - {series: 'sedem_requests_total{instance="b", code="DATA_LOSS"}', values: 1x17 2x2}
      - {series: 'sedem_requests_total{instance="c", code="INTERNAL"}', values: 1x20}
      - {series: 'sedem_requests_total{instance="c", code="INVALID_ARGUMENT"}', values: 0+9x20}
    alert_rule_test:
      - alertname: SedemCallsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Calls to a hit a fault, a limit or a full disk."}
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: "Calls to b hit a fault, a limit or a full disk."}

  - name: checkpoints that fail now, but not ones that once did
    interval: 1m
    input_series:
      - {series: 'sedem_checkpoint_failures_total{model="a"}', values: 0x25 1x5}
      - {series: 'sedem_checkpoint_failures_total{model="b"}', values: 0 1x30}
    alert_rule_test:
      - alertname: SedemCheckpointsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, model: a}
            exp_annotations: {summary: "Model a cannot write checkpoints, so its log is growing."}

  - name: slow predictions, but not slow lessons
    interval: 1m
    input_series:
      - series: sedem_request_duration_seconds_bucket{instance="a", method="Predict", le="1.0"}
        values: 0+90x20
      - series: sedem_request_duration_seconds_bucket{instance="a", method="Predict", le="2.5"}
        values: 0+100x20
      - series: sedem_request_duration_seconds_bucket{instance="a", method="Predict", le="+Inf"}
        values: 0+100x20
      - series: sedem_request_duration_seconds_bucket{instance="b", method="Learn", le="2.5"}
        values: 0x20
      - series: sedem_request_duration_seconds_bucket{instance="b", method="Learn", le="+Inf"}
        values: 0+100x20
    alert_rule_test:
      - alertname: SedemSlowPredictions
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Over 1% of predictions at a take more than a second.}

  - name: a scrape that lacks its token, but not one that has it
    interval: 1m
    input_series:
      - {series: 'sedem_model_series_withheld{instance="a"}', values: 1x2}
      - {series: 'sedem_model_series_withheld{instance="b"}', values: 0x2}
    alert_rule_test:
      - alertname: SedemMetricsWithheld
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Scrapes of a need a token that covers every model.}

  - name: accuracy that fell, but not accuracy that was always low or only dipped
    interval: 1m
    input_series:
      - {series: 'sedem_retained_accuracy{model="a"}', values: 0.9x60 0.7x20}
      - {series: 'sedem_retained_accuracy{model="b"}', values: 0.5x81}
      - {series: 'sedem_prequential_accuracy{model="a"}', values: 0.9x75 0.3x5}
      - {series: 'sedem_prequential_accuracy{model="b"}', values: 0.9x60 0.5x20}
    alert_rule_test:
      - alertname: SedemForgetting
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, model: a}
            exp_annotations: {summary: Model a has lost ten points of mean recall in a day.}
      - alertname: SedemAccuracyDropped
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, model: b}
            exp_annotations: {summary: Model b is 15 points below its usual accuracy on new samples.}

  - name: many unknowns, but not the usual share or a handful of queries
    interval: 1m
    input_series:
      - {series: 'sedem_predictions_total{model="a"}', values: 0+100x30}
      - {series: 'sedem_unknown_predictions_total{model="a"}', values: 0+40x30}
      - {series: 'sedem_predictions_total{model="b"}', values: 0+100x30}
      - {series: 'sedem_unknown_predictions_total{model="b"}', values: 0+5x30}
      - {series: 'sedem_predictions_total{model="c"}', values: 0+1x30}
      - {series: 'sedem_unknown_predictions_total{model="c"}', values: 0+1x30}
    alert_rule_test:
      - alertname: SedemManyUnknowns
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, model: a}
            exp_annotations: {summary: Over a quarter of the queries to model a are unknown to it.}

  - name: a changed answer, but not a changed look
    interval: 1m
    input_series:
      - {series: 'sedem_drifts_total{model="a", kind="new_answer"}', values: 0 0 1 1}
      - {series: 'sedem_drifts_total{model="b", kind="new_look"}', values: 0 0 1 1}
    alert_rule_test:
      - alertname: SedemAnswerChanged
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: info, model: a, kind: new_answer}
            exp_annotations: {summary: Model a now gives another label to samples that it knew.}

  - name: a changed answer after a rollback, but not a rollback or an old change
    interval: 10m
    input_series:
      - {series: 'sedem_drifts_total{model="a", kind="new_answer"}', values: 3 3 3 1 2 2}
      - {series: 'sedem_drifts_total{model="b", kind="new_answer"}', values: 3 3 3 3 2 2}
      - {series: 'sedem_drifts_total{model="c", kind="new_answer"}', values: 1 1 1 1 2 1}
      - {series: 'sedem_drifts_total{model="d", kind="new_answer"}', values: 0 1 1 1 1 1}
    alert_rule_test:
      - alertname: SedemAnswerChanged
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: info, model: a, kind: new_answer}
            exp_annotations: {summary: Model a now gives another label to samples that it knew.}

  - name: columns that stay out of scale, but not one that came back
    interval: 1m
    input_series:
      - {series: 'sedem_misfit_input{model="a", input="price"}', values: 1x8}
      - {series: 'sedem_misfit_input{model="a", input="size"}', values: 1x8}
      - {series: 'sedem_misfit_input{model="b", input="price"}', values: 1x2 stale}
    alert_rule_test:
      - alertname: SedemInputsMisfit
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, model: a}
            exp_annotations:
              summary: Inputs of model a no longer fit its stem; its status names them.

  - name: a store that keeps failing, but not one that failed once
    interval: 15s
    input_series:
      - {series: 'sedem_publish_failures_total{instance="a"}', values: 0+1x20}
      - {series: 'sedem_publish_failures_total{instance="b"}', values: 0x17 1x2}
      - {series: 'sedem_follow_failures_total{job="r", instance="c"}', values: 0+15x20}
      - {series: 'sedem_follow_failures_total{job="r", instance="d"}', values: 3x20}
    alert_rule_test:
      - alertname: SedemPublishingFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The writer at a cannot publish; its log says why.}
      - alertname: SedemFollowingFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: r}
            exp_annotations:
              summary: 1 of the replicas cannot load the latest snapshots; their logs say why.

  - name: one replica that falls behind, but not those that keep up
    interval: 1m
    input_series:
      - {series: 'sedem_replica_lag_seconds{model="a", instance="c"}', values: 5+60x6}
      - {series: 'sedem_replica_lag_seconds{model="a", instance="d"}', values: 5x6}
      - {series: 'sedem_replica_lag_seconds{model="b", instance="d"}', values: 15x6}
    alert_rule_test:
      - alertname: SedemReplicasStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, model: a}
            exp_annotations: {summary: A replica of model a is over five minutes out of date.}

  - name: rebuilds that fail now, but not ones that once did
    interval: 1m
    input_series:
      - {series: 'sedem_rebuild_failures_total{model="a"}', values: 0x25 1x5}
      - {series: 'sedem_rebuild_failures_total{model="b"}', values: 0 1x30}
    alert_rule_test:
      - alertname: SedemRebuildsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, model: a}
            exp_annotations:
              summary: Model a cannot be rebuilt, so its deleted samples are not erased.

  - name: a lag that grows, but not a backlog that shrinks or a small lag
    interval: 1m
    input_series:
      - {series: 'sedem_kafka_lag{group="a", partition="0"}', values: 600+10x20}
      - {series: 'sedem_kafka_lag{group="a", partition="1"}', values: 600x20}
      - {series: 'sedem_kafka_lag{group="b", partition="0"}', values: 90000-1000x20}
      - {series: 'sedem_kafka_lag{group="c", partition="0"}', values: 0+10x20}
    alert_rule_test:
      - alertname: SedemKafkaLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: "Group a is over 1,000 messages behind, and not catching up."}

  - name: one refusal in a hundred, but not one in a thousand or an idle topic
    interval: 1m
    input_series:
      - {series: 'sedem_kafka_messages_total{group="a"}', values: 0+1000x20}
      - {series: 'sedem_kafka_refused_total{group="a"}', values: 0+10x20}
      - {series: 'sedem_kafka_messages_total{group="b"}', values: 0+1000x20}
      - {series: 'sedem_kafka_refused_total{group="b"}', values: 0+1x20}
      - {series: 'sedem_kafka_messages_total{group="c"}', values: 9x20}
      - {series: 'sedem_kafka_refused_total{group="c"}', values: 9x20}
    alert_rule_test:
      - alertname: SedemKafkaRefusing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: Group a refuses over 0.5% of its messages; its log says why.}

  - name: a long wait, but not a daemon's restart
    interval: 1m
    input_series:
      - {series: 'sedem_kafka_waiting{group="a", peer="broker"}', values: 0 1x9}
      - {series: 'sedem_kafka_waiting{group="a", peer="daemon"}', values: 0x8 1 1}
    alert_rule_test:
      - alertname: SedemKafkaWaiting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, group: a, peer: broker}
            exp_annotations: {summary: Group a is waiting for the broker.}

  - name: a gap at the start and a later one, but not an old one or none
    interval: 1m
    input_series:
      - {series: 'sedem_kafka_gaps_total{group="a"}', values: _x80 1x10}
      - {series: 'sedem_kafka_gaps_total{group="b"}', values: 0x80 1x9}
      - {series: 'sedem_kafka_gaps_total{group="c"}', values: 1x90}
      - {series: 'sedem_kafka_gaps_total{group="d"}', values: _x80 0x10}
    alert_rule_test:
      - alertname: SedemKafkaGap
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: Group a has gone on past messages that it never read.}
          - exp_labels: {severity: warning, group: b}
            exp_annotations: {summary: Group b has gone on past messages that it never read.}

  - name: a group whose last consumer has gone, but not one that has another
    interval: 1m
    input_series:
      - {series: 'sedem_kafka_messages_total{group="a", instance="1"}', values: 5 5 stale}
      - {series: 'sedem_kafka_messages_total{group="b", instance="2"}', values: 5 5 stale}
      - {series: 'sedem_kafka_messages_total{group="b", instance="3"}', values: 5x10}
    alert_rule_test:
      - alertname: SedemKafkaStopped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, group: a}
            exp_annotations: {summary: Group a has no consumer left; the last one's log says why.}

  - name: a target above the whole interval, but not one within it; and an inconsistent teacher
    interval: 1m
    input_series:
      - {series: 'sedem_cascade_target_accuracy{model="a"}', values: 0.95x20}
      - {series: 'sedem_cascade_agreement_high{model="a"}', values: 0.93x20}
      - {series: 'sedem_cascade_teacher_inconsistent{model="a"}', values: 0x20}
      - {series: 'sedem_cascade_target_accuracy{model="b"}', values: 0.95x20}
      - {series: 'sedem_cascade_agreement_high{model="b"}', values: 0.96x20}
      - {series: 'sedem_cascade_teacher_inconsistent{model="b"}', values: 1x20}
    alert_rule_test:
      - alertname: SedemPromiseBroken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, model: a}
            exp_annotations: {summary: Audits show that model a misses its target accuracy.}
      - alertname: SedemTeacherInconsistent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, model: b}
            exp_annotations: {summary: The teacher of model b is too inconsistent for its target.}
