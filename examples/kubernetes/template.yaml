# For --kube-template: runs on nodes that are kept for benchmarks, and takes 8 cores and 32 GiB of each.
spec:
  nodeSelector:
    pool: bench
  tolerations:
    - key: bench
      operator: Exists
  containers:
    - name: dsort
      resources:
        limits: {cpu: "8", memory: 32Gi}
