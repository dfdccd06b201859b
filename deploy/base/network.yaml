# Covers every pod of the namespace. Traffic that is not listed here is denied.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cnvscale
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    # Ray's nodes reach each other on ports that they choose at random.
    - from:
        - podSelector: {}
    # The operator polls the head for a RayJob's status.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kuberay-system
          podSelector:
            matchLabels:
              app.kubernetes.io/component: kuberay-operator
      ports:
        - port: 8265
  egress:
    - to:
        - podSelector: {}
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # The object store, and the Kubernetes API for the autoscaler. Narrow this to their addresses.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [169.254.0.0/16] # Cloud metadata services.
      ports:
        - port: 443
        - port: 6443
