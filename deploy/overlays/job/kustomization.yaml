# One study, on a dedicated cluster that is deleted when it ends.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cnvscale
resources:
  - ../cluster
  - job.yaml
# The RayCluster only supplies its spec, and is omitted from the output.
patches:
  - patch: |
      apiVersion: ray.io/v1
      kind: RayCluster
      metadata:
        name: cnvscale
        namespace: cnvscale
        annotations:
          config.kubernetes.io/local-config: "true"
replacements:
  - source: {kind: RayCluster, fieldPath: spec}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.rayClusterSpec]
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec.template.spec.containers.0.image}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.submitterPodTemplate.spec.containers.0.image]
