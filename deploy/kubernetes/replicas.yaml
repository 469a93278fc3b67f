# The replicas of one writer, for KubeRay 1.7. Clients call sedem-replicas-serve-svc:9000.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: sedem-replicas
spec:
  excludeHeadPodFromServeSvc: true
  serveConfigV2: |
    grpc_options:
      port: 9000
      grpc_servicer_functions: [sedem_stream.on_ray.proxy.add_services]
    logging_config: {enable_access_log: false}
    applications:
      - name: sedem
        import_path: sedem_stream.on_ray.deployment:application
        args:
          follow: s3://my-bucket/sedem
          token-file: /etc/sedem/tokens
        deployments:
          - name: SedemReplica
            # A pod's loss then never takes every replica.
            max_replicas_per_node: 1
            autoscaling_config: {min_replicas: 2, max_replicas: 32, target_ongoing_requests: 8}
  rayClusterConfig:
    # The release in the image.
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    # Ray's own ports run whatever code they are sent.
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          securityContext: &pod-security {runAsNonRoot: true}
          volumes: &volumes
            - {name: tokens, secret: {secretName: sedem-tokens}}
          containers:
            - name: ray-head
              image: &image registry.example.com/sedem:0.2.0
              env: &env
                - {name: RAY_AUTH_SKIP_METRICS, value: "1"}
                - {name: RAY_SERVE_GRPC_MAX_MESSAGE_SIZE, value: "67108864"}
                # Nothing of ours blocks a loop, so these threads would only add to a call's cost.
                - {name: RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD, value: "0"}
                - {name: RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP, value: "0"}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: metrics, containerPort: 8080}
                - {name: serve, containerPort: 8000}
                - {name: serve-grpc, containerPort: 9000}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              volumeMounts: &mounts
                - {name: tokens, mountPath: /etc/sedem, readOnly: true}
    workerGroupSpecs:
      - groupName: replicas
        replicas: 2
        minReplicas: 2
        maxReplicas: 32
        # One core is the replica's, and the other its proxy's.
        rayStartParams: {num-cpus: "1"}
        template:
          spec:
            securityContext: *pod-security
            volumes: *volumes
            containers:
              - name: ray-worker
                image: *image
                env: *env
                envFrom:
                  - secretRef: {name: sedem-store}
                ports:
                  - {name: metrics, containerPort: 8080}
                  - {name: serve, containerPort: 8000}
                  - {name: serve-grpc, containerPort: 9000}
                resources:
                  requests: {cpu: "2", memory: 4Gi}
                  limits: {memory: 4Gi}
                volumeMounts: *mounts
