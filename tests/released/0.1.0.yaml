# What this release offered. A later one may add to it, and remove nothing. Beside a flag is its
# variable, beside an argument its position, and beside a proto field its number and type.

commands:
  sedem: [--version]
  sedem serve: [--listen SEDEM_LISTEN, --metrics-listen SEDEM_METRICS_LISTEN,
    --data-dir SEDEM_DATA_DIR, --ephemeral SEDEM_EPHEMERAL, --preset SEDEM_PRESET,
    --stem SEDEM_STEM, --allow-stem SEDEM_ALLOW_STEM, --set SEDEM_SET, --device SEDEM_DEVICE,
    --threads SEDEM_THREADS, --config SEDEM_CONFIG, --token-file SEDEM_TOKEN_FILE,
    --allow-anonymous SEDEM_ALLOW_ANONYMOUS, --tls-cert SEDEM_TLS_CERT, --tls-key SEDEM_TLS_KEY,
    --tls-client-ca SEDEM_TLS_CLIENT_CA, --publish SEDEM_PUBLISH,
    --publish-interval SEDEM_PUBLISH_INTERVAL, --follow SEDEM_FOLLOW, --ray SEDEM_RAY,
    --replicas SEDEM_REPLICAS, --log-format SEDEM_LOG_FORMAT,
    --max-message-mib SEDEM_MAX_MESSAGE_MIB, --max-batch-rows SEDEM_MAX_BATCH_ROWS,
    --max-models SEDEM_MAX_MODELS, --max-streams SEDEM_MAX_STREAMS,
    --max-checkpoints SEDEM_MAX_CHECKPOINTS, --max-import-mib SEDEM_MAX_IMPORT_MIB,
    --max-waiting-inputs SEDEM_MAX_WAITING_INPUTS, --max-waiting-mib SEDEM_MAX_WAITING_MIB,
    --max-waiting-days SEDEM_MAX_WAITING_DAYS, --max-replay-seconds SEDEM_MAX_REPLAY_SECONDS,
    --max-replay-mib SEDEM_MAX_REPLAY_MIB]
  sedem demo: [--data]
  sedem learn: [--again, ARGUMENT1, --label, --id, --ignore, --mixed, --decimal-mark,
    --address SEDEM_ADDRESS, --model SEDEM_MODEL, --token SEDEM_TOKEN,
    --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem predict: [--json, ARGUMENT1, --label, --id, --ignore, --mixed, --decimal-mark,
    --address SEDEM_ADDRESS, --model SEDEM_MODEL, --token SEDEM_TOKEN,
    --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem evaluate: [--confusion, --json, ARGUMENT1, --label, --id, --ignore, --mixed, --decimal-mark,
    --address SEDEM_ADDRESS, --model SEDEM_MODEL, --token SEDEM_TOKEN,
    --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem status: [--json, --watch, --address SEDEM_ADDRESS, --model SEDEM_MODEL, --token SEDEM_TOKEN,
    --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem health: [--address SEDEM_ADDRESS, --model SEDEM_MODEL, --token SEDEM_TOKEN,
    --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem forget: [ARGUMENT1, --address SEDEM_ADDRESS, --model SEDEM_MODEL, --token SEDEM_TOKEN,
    --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem rename: [ARGUMENT1, ARGUMENT2, --address SEDEM_ADDRESS, --model SEDEM_MODEL,
    --token SEDEM_TOKEN, --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem model: []
  sedem model create: [ARGUMENT1, --preset, --stem, --address SEDEM_ADDRESS, --model SEDEM_MODEL,
    --token SEDEM_TOKEN, --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem model delete: [ARGUMENT1, --yes, --address SEDEM_ADDRESS, --model SEDEM_MODEL,
    --token SEDEM_TOKEN, --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem model list: [--address SEDEM_ADDRESS, --model SEDEM_MODEL, --token SEDEM_TOKEN,
    --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem checkpoint: []
  sedem checkpoint create: [ARGUMENT1, --address SEDEM_ADDRESS, --model SEDEM_MODEL,
    --token SEDEM_TOKEN, --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem checkpoint delete: [ARGUMENT1, --address SEDEM_ADDRESS, --model SEDEM_MODEL,
    --token SEDEM_TOKEN, --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem checkpoint export: [ARGUMENT1, ARGUMENT2, --address SEDEM_ADDRESS, --model SEDEM_MODEL,
    --token SEDEM_TOKEN, --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem checkpoint import: [ARGUMENT1, ARGUMENT2, --address SEDEM_ADDRESS, --model SEDEM_MODEL,
    --token SEDEM_TOKEN, --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem checkpoint list: [--address SEDEM_ADDRESS, --model SEDEM_MODEL, --token SEDEM_TOKEN,
    --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem checkpoint rollback: [ARGUMENT1, --address SEDEM_ADDRESS, --model SEDEM_MODEL,
    --token SEDEM_TOKEN, --token-file SEDEM_TOKEN_FILE, --tls SEDEM_TLS, --tls-ca SEDEM_TLS_CA,
    --client-cert SEDEM_CLIENT_CERT, --client-key SEDEM_CLIENT_KEY]
  sedem bench: []
  sedem bench appendix: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set,
    --sweep, --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench blurry: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set,
    --sweep, --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench few-shot: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set,
    --sweep, --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench late-column: [--preset, --stem, --set, --sweep, --baseline, --seeds, --daemon,
    --device, --batch-size, --fraction, --out, --resume]
  sedem bench many-labels: [--preset, --stem, --set, --sweep, --baseline, --seeds, --daemon,
    --device, --batch-size, --fraction, --out, --resume]
  sedem bench new-look: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set,
    --sweep, --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench noisy-labels: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set,
    --sweep, --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench prequential: [ARGUMENT1, --label, --validation, --preset, --stem, --set, --sweep,
    --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench random-labels: [--preset, --stem, --set, --sweep, --baseline, --seeds, --daemon,
    --device, --batch-size, --fraction, --out, --resume]
  sedem bench rare: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set, --sweep,
    --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench recurring: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set,
    --sweep, --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench shuffled: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set,
    --sweep, --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench speed: [ARGUMENT1, --images, --queries, --table, --device, --fraction, --out]
  sedem bench split: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set,
    --sweep, --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench swap: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set, --sweep,
    --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]
  sedem bench unknown: [ARGUMENT1, --label, --validation, --per-task, --preset, --stem, --set,
    --sweep, --baseline, --seeds, --daemon, --device, --batch-size, --fraction, --out, --resume]

learner:
  presets: [default, accurate, paper]
  settings: [seed, step_size, longest_step, stem, warmup, wide_vector, fourier_features, network,
    hidden_units, mask_parents, mask_head_start, head_loss, learning_rate, minibatch,
    updates_per_step, final_passes, selector, latents, ridge, direction_weight, buffer_capacity,
    selection, expansion, diversity_threshold, signal_interval, first_expert_samples,
    expert_patience, sketch_capacity, max_experts, max_labels, max_looks,
    max_label_length, max_vector_width, max_image_pixels, max_batch_values]

python:
  sedem_client: [TLS, AsyncClient, CheckpointInfo, Client, Event, Expert, Label, ModelInfo,
    Prediction, Receipt, SedemError, Status]
  TLS: [ca, certificate, key]
  TLS.__init__: [ca 0, certificate 1, key 2]
  AsyncClient: []
  AsyncClient.__aenter__: []
  AsyncClient.__aexit__: []
  AsyncClient.__init__: [address 0, model 1, token 2, tls, retry_for, timeout]
  AsyncClient.close: []
  AsyncClient.create_checkpoint: [name 0]
  AsyncClient.create_model: [preset, stem]
  AsyncClient.delete_checkpoint: [name 0]
  AsyncClient.delete_model: []
  AsyncClient.export_checkpoint: [name 0, path 1]
  AsyncClient.feedback: [ids 0, labels 1]
  AsyncClient.forget: [label 0]
  AsyncClient.import_checkpoint: [name 0, path 1]
  AsyncClient.learn: [x 0, labels 1]
  AsyncClient.learn_stream: [batches 0, on_receipt, producer]
  AsyncClient.list_checkpoints: []
  AsyncClient.list_models: []
  AsyncClient.predict: [x 0, top_k, false_alarm_rate, ids]
  AsyncClient.rename: [label 0, new_label 1]
  AsyncClient.rollback: [name 0]
  AsyncClient.status: []
  AsyncClient.wait_until_ready: [seconds 0]
  CheckpointInfo: [created_at, name, samples_seen, size_bytes]
  Client: [address, model]
  Client.__enter__: []
  Client.__exit__: []
  Client.__init__: [address 0, model 1, token 2, tls, retry_for, timeout]
  Client.close: []
  Client.create_checkpoint: [name 0]
  Client.create_model: [preset, stem]
  Client.delete_checkpoint: [name 0]
  Client.delete_model: []
  Client.export_checkpoint: [name 0, path 1]
  Client.feedback: [ids 0, labels 1]
  Client.forget: [label 0]
  Client.import_checkpoint: [name 0, path 1]
  Client.learn: [x 0, labels 1]
  Client.learn_stream: [batches 0, on_receipt, producer]
  Client.list_checkpoints: []
  Client.list_models: []
  Client.predict: [x 0, top_k, false_alarm_rate, ids]
  Client.rename: [label 0, new_label 1]
  Client.rollback: [name 0]
  Client.status: []
  Client.wait_until_ready: [seconds 0]
  Event: [at, expert, kind, label]
  Expert: [born_at, frozen, id, labels, parameters, samples]
  ModelInfo: [error, name, samples_seen, snapshot_version, stem]
  Prediction: [confidences, experts, labels, novelty, top_labels, top_probabilities, unknown]
  Receipt: [duplicate, expired_ids, new_columns, samples_seen]
  SedemError: [code]
  SedemError.__init__: [code 0, message 1]
  Status: [buffer_capacity, buffer_size, columns, device, drifts, events, expansion_signal,
    expansion_threshold, expansions, experts, input, labels, losses, prequential_accuracy, recalls,
    retained_accuracy, samples_seen, worst_recall]
  sedem_stream: [Sedem, SedemClassifier]
  Sedem: []
  Sedem.__init__: [preset 0, device, KEYWORDS]
  Sedem.forget: [label 0]
  Sedem.learn: [x 0, labels 1]
  Sedem.load: [path 0, device]
  Sedem.predict: [x 0, top_k, false_alarm_rate]
  Sedem.rename: [label 0, new_label 1]
  Sedem.save: [path 0]
  Sedem.status: []
  SedemClassifier: []
  SedemClassifier.__init__: [preset 0, seed 1, device 2, KEYWORDS]
  SedemClassifier.learn_many: [X 0, y 1]
  SedemClassifier.learn_one: [x 0, y 1]
  SedemClassifier.predict_many: [X 0]
  SedemClassifier.predict_proba_many: [X 0]
  SedemClassifier.predict_proba_one: [x 0, KEYWORDS]
  sedem_stream.errors.Refusal: [Exception]
  sedem_stream.errors.InvalidInput: [Refusal, ValueError, Exception]
  sedem_stream.errors.NotReady: [Refusal, Exception]
  sedem_stream.errors.NotFound: [Refusal, LookupError, Exception]
  sedem_stream.errors.LimitExceeded: [Refusal, Exception]

proto:
  sedem.v1.SedemService: [Learn LearnRequest LearnResponse,
    LearnStream stream LearnStreamRequest stream LearnStreamResponse,
    Predict PredictRequest PredictResponse,
    PredictStream stream PredictStreamRequest stream PredictStreamResponse,
    Feedback FeedbackRequest FeedbackResponse, Forget ForgetRequest ForgetResponse,
    Rename RenameRequest RenameResponse, Status StatusRequest StatusResponse,
    CreateModel CreateModelRequest CreateModelResponse,
    ListModels ListModelsRequest ListModelsResponse,
    DeleteModel DeleteModelRequest DeleteModelResponse,
    CreateCheckpoint CreateCheckpointRequest CreateCheckpointResponse,
    ListCheckpoints ListCheckpointsRequest ListCheckpointsResponse,
    DeleteCheckpoint DeleteCheckpointRequest DeleteCheckpointResponse,
    Rollback RollbackRequest RollbackResponse,
    ExportCheckpoint ExportCheckpointRequest stream ExportCheckpointResponse,
    ImportCheckpoint stream ImportCheckpointRequest ImportCheckpointResponse]
  DataType: [DATA_TYPE_UNSPECIFIED 0, DATA_TYPE_UINT8 1, DATA_TYPE_INT64 2, DATA_TYPE_FLOAT16 3,
    DATA_TYPE_FLOAT32 4, DATA_TYPE_FLOAT64 5]
  Label: [number 1 int64, text 2 string]
  Samples: [tensor 1 Tensor, photos 2 Photos, table 3 Table]
  Tensor: [data_type 1 DataType, shape 2 repeated uint32, data 3 bytes]
  Photos: [files 1 repeated bytes]
  Table: [columns 1 repeated string, rows 2 repeated Row]
  Row: [cells 1 repeated Cell]
  Cell: [number 1 double, category 2 string]
  Origin: [producer 1 string, sequence 2 int64]
  LearnRequest: [model 1 string, samples 2 Samples, labels 3 repeated Label, origin 4 Origin]
  LearnResponse: [samples_seen 1 int64, duplicate 2 bool, new_columns 3 repeated string]
  LearnStreamRequest: [batch 1 LearnRequest]
  LearnStreamResponse: [receipt 1 LearnResponse]
  PredictRequest: [model 1 string, samples 2 Samples, top_k 3 uint32,
    false_alarm_rate 4 optional double, ids 5 repeated string]
  PredictResponse: [predictions 1 repeated Prediction]
  Prediction: [label 1 Label, confidence 2 float, expert 3 int64, novelty 4 float, unknown 5 bool,
    top 6 repeated Candidate]
  Candidate: [label 1 Label, probability 2 float]
  PredictStreamRequest: [batch 1 PredictRequest]
  PredictStreamResponse: [answers 1 PredictResponse]
  FeedbackRequest: [model 1 string, ids 2 repeated string, labels 3 repeated Label, origin 4 Origin]
  FeedbackResponse: [samples_seen 1 int64, expired_ids 2 repeated string, duplicate 3 bool]
  ForgetRequest: [model 1 string, label 2 Label, origin 3 Origin]
  ForgetResponse: []
  RenameRequest: [model 1 string, label 2 Label, new_label 3 Label, origin 4 Origin]
  RenameResponse: []
  StatusRequest: [model 1 string]
  StatusResponse: [device 1 string, input 2 optional string, samples_seen 3 int64,
    labels 4 repeated LabelStatus, experts 5 repeated ExpertStatus, buffer_size 6 int64,
    buffer_capacity 7 int64, expansions 8 int64, expansion_signal 9 double,
    expansion_threshold 10 double, prequential_accuracy 11 optional double,
    retained_accuracy 12 optional double, worst_recall 13 optional double,
    losses 14 repeated StatusResponse.LossesEntry, drifts 15 repeated StatusResponse.DriftsEntry,
    events 16 repeated Event, columns 17 repeated string]
  StatusResponse.LossesEntry: [key 1 string, value 2 double]
  StatusResponse.DriftsEntry: [key 1 string, value 2 int64]
  LabelStatus: [label 1 Label, count 2 int64, recall 3 optional double]
  ExpertStatus: [id 1 int64, labels 2 repeated Label, born_at 3 int64, samples 4 int64,
    parameters 5 int64, frozen 6 bool]
  Event: [kind 1 string, at 2 int64, expert 3 int64, label 4 Label]
  CreateModelRequest: [model 1 string, preset 2 string, stem 3 string]
  CreateModelResponse: []
  ListModelsRequest: []
  ListModelsResponse: [models 1 repeated ModelInfo]
  ModelInfo: [name 1 string, stem 2 string, samples_seen 3 int64, error 4 optional string,
    snapshot_version 5 optional int64]
  DeleteModelRequest: [model 1 string]
  DeleteModelResponse: []
  CheckpointInfo: [name 1 string, samples_seen 2 int64, size_bytes 3 int64, created_at 4 double]
  CreateCheckpointRequest: [model 1 string, name 2 string]
  CreateCheckpointResponse: [checkpoint 1 CheckpointInfo]
  ListCheckpointsRequest: [model 1 string]
  ListCheckpointsResponse: [checkpoints 1 repeated CheckpointInfo]
  DeleteCheckpointRequest: [model 1 string, name 2 string]
  DeleteCheckpointResponse: []
  RollbackRequest: [model 1 string, name 2 string, origin 3 Origin]
  RollbackResponse: []
  ExportCheckpointRequest: [model 1 string, name 2 string]
  ExportCheckpointResponse: [chunk 1 bytes]
  ImportCheckpointRequest: [model 1 string, name 2 string, chunk 3 bytes]
  ImportCheckpointResponse: [checkpoint 1 CheckpointInfo]

ray:
  import paths: [sedem_stream.on_ray.deployment:application,
    sedem_stream.on_ray.deployment:SedemReplica, sedem_stream.on_ray.proxy:add_services]
  arguments: [device, threads, token-file, allow-anonymous, follow, max-message-mib, max-batch-rows,
    max-streams]

writer metrics:
  sedem_buffer_capacity: [model]
  sedem_buffer_samples: [model]
  sedem_checkpoint_failures_total: [model]
  sedem_checkpoints_total: [model]
  sedem_drifts_total: [kind, model]
  sedem_expansion_signal: [model]
  sedem_expansion_threshold: [model]
  sedem_expansions_total: [model]
  sedem_experts: [model]
  sedem_labels: [model]
  sedem_loss: [model, part]
  sedem_model_info: [device, model, stem]
  sedem_model_up: [model]
  sedem_open_streams: []
  sedem_parameters: [model]
  sedem_predictions_total: [model]
  sedem_prequential_accuracy: [model]
  sedem_publish_failures_total: []
  sedem_published_bytes_total: [model]
  sedem_queue_depth: [model, queue]
  sedem_request_duration_seconds_bucket: [le, method]
  sedem_request_duration_seconds_count: [method]
  sedem_request_duration_seconds_sum: [method]
  sedem_requests_total: [code, method]
  sedem_retained_accuracy: [model]
  sedem_routed_queries_total: [expert, model]
  sedem_samples_learned_total: [model]
  sedem_snapshot_version: [model]
  sedem_unknown_predictions_total: [model]
  sedem_waiting_inputs: [model]
  sedem_worst_recall: [model]

replica metrics:
  sedem_experts: [model]
  sedem_follow_failures_total: []
  sedem_labels: [model]
  sedem_model_info: [device, model, stem]
  sedem_model_up: [model]
  sedem_open_streams: []
  sedem_predictions_total: [model]
  sedem_queue_depth: [model, queue]
  sedem_replica_lag_seconds: [model]
  sedem_request_duration_seconds_bucket: [le, method]
  sedem_request_duration_seconds_count: [method]
  sedem_request_duration_seconds_sum: [method]
  sedem_requests_total: [code, method]
  sedem_routed_queries_total: [expert, model]
  sedem_samples_learned_total: [model]
  sedem_snapshot_version: [model]
  sedem_unknown_predictions_total: [model]

rpcs answered:
  sedem.v1.SedemService: [Learn, LearnStream, Predict, PredictStream, Feedback, Forget, Rename,
    Status, CreateModel, ListModels, DeleteModel, CreateCheckpoint, ListCheckpoints,
    DeleteCheckpoint, Rollback, ExportCheckpoint, ImportCheckpoint]
  inference.GRPCInferenceService: [ServerLive, ServerReady, ModelReady, ServerMetadata,
    ModelMetadata, ModelInfer]
  grpc.health.v1.Health: [Check, Watch]
  grpc.reflection.v1alpha.ServerReflection: [ServerReflectionInfo]
