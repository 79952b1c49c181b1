# For --kube-template on OpenShift, which gives each project its own users and groups, and refuses dsort's.
spec:
  securityContext:
    runAsUser: null
    runAsGroup: null
    fsGroup: null
