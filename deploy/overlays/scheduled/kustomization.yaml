# The persistent cluster, and a weekly reanalysis on it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cnvscale
resources:
  - ../cluster
  - schedule.yaml
replacements:
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec.template.spec.containers.0.image}
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.jobTemplate.spec.template.spec.containers.0.image]
