# A persistent head with autoscaling workers.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cnvscale
resources:
  - ../../base
  - cluster.yaml
# The other overlays take their images from here too.
images:
  - name: cnvscale-cpu
    newName: registry.example.org/cnvscale
    newTag: 0.1.0-cpu
  - name: cnvscale-cuda
    newName: registry.example.org/cnvscale
    newTag: 0.1.0-cuda
