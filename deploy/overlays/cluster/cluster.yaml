apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: cnvscale
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
    secretName: cnvscale-ray-token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    # Long enough to keep the workers, and their compiled kernels, between the stages of a study.
    idleTimeoutSeconds: 300
    resources:
      limits: {cpu: 500m, memory: 512Mi}
    securityContext: &restricted
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
    volumeMounts:
      - &scratch-mount {name: scratch, mountPath: /tmp}
  headGroupSpec:
    rayStartParams:
      # The head runs the driver, which holds the cohort in memory. Shards go to the workers.
      num-cpus: "0"
    template:
      spec:
        securityContext: &unprivileged
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          seccompProfile:
            type: RuntimeDefault
        containers:
          - name: head
            image: cnvscale-cpu
            securityContext: *restricted
            envFrom: &environment
              - configMapRef:
                  name: cnvscale-settings
              - secretRef:
                  name: cnvscale-s3
            resources:
              limits: {cpu: "4", memory: 24Gi, ephemeral-storage: 50Gi}
            volumeMounts:
              - *scratch-mount
              - {name: studies, mountPath: /studies, readOnly: true}
        volumes:
          - &scratch {name: scratch, emptyDir: {}}
          - name: studies
            configMap:
              name: cnvscale-studies
  workerGroupSpecs:
    - groupName: cpu
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *unprivileged
          containers:
            - name: worker
              image: cnvscale-cpu
              securityContext: *restricted
              envFrom: *environment
              resources:
                limits: {cpu: "8", memory: 32Gi, ephemeral-storage: 20Gi}
              volumeMounts: [*scratch-mount]
          volumes: [*scratch]
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *unprivileged
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: cnvscale-cuda
              securityContext: *restricted
              envFrom: *environment
              resources:
                limits: {cpu: "4", memory: 32Gi, ephemeral-storage: 20Gi, nvidia.com/gpu: "1"}
              volumeMounts: [*scratch-mount]
          volumes: [*scratch]
