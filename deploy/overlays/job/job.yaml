apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cnvscale-study
spec:
  entrypoint: cnvscale run /studies/case-control.toml
  activeDeadlineSeconds: 43200
  # A retry gets a new cluster, and resumes from the finished shards.
  backoffLimit: 1
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec: {} # Filled in from ../cluster.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: submit
          image: cnvscale-cpu
          # The operator writes the command.
          env:
            - name: RAY_AUTH_MODE
              value: token
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: cnvscale-ray-token, key: auth_token}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits: {cpu: 500m, memory: 1Gi}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
