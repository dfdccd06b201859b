# Not a RayCronJob, which is alpha and cannot keep two runs from overlapping.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: cnvscale-reanalysis
spec:
  schedule: 0 2 * * 1
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 86400
  jobTemplate:
    spec:
      activeDeadlineSeconds: 45000
      # The study outlives a lost pod, so a second pod would start a concurrent study.
      backoffLimit: 0
      template:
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
              # The deadline above ends only this pod. `timeout` ends the study on the cluster.
              command: [ray, job, submit, --address, "http://cnvscale-head-svc:8265", --]
              args: [timeout, --kill-after=60, "43200", cnvscale, run, /studies/weekly-reanalysis.toml]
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
