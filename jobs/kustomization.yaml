# The studies that deploy/ mounts on the head at /studies. List your own here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: cnvscale-studies
    files:
      - biobank.toml
      - case-control.toml
      - multi-gpu.toml
      - weekly-reanalysis.toml
    options:
      # Kustomize does not update references to a renamed ConfigMap inside a RayCluster.
      disableNameSuffixHash: true
