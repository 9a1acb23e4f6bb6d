# Whoever reaches a Dask scheduler can run code on it. Only Dask's own pods in this namespace, and the operator, may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: scb-dask
spec:
  podSelector: &dask
    matchExpressions:
      - {key: dask.org/cluster-name, operator: Exists}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *dask
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
