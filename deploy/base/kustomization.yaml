apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cnvscale
resources:
  - namespace.yaml
  - network.yaml
  - ../../jobs
configMapGenerator:
  - name: cnvscale-settings
    literals:
      - STUDY_ROOT=s3://my-bucket/my-study
    options:
      # Kustomize does not update references to a renamed ConfigMap inside a RayCluster.
      disableNameSuffixHash: true
