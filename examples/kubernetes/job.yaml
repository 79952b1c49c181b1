# Runs the benchmark inside the cluster, on two workers in one pod, with no launcher and no rights.
#
#   kubectl apply -f job.yaml
#   kubectl logs --follow job/dsort-bench
#
# The image is the one that make release builds. Load it on the nodes, or push it and put its name below.
apiVersion: batch/v1
kind: Job
metadata:
  name: dsort-bench
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: dsort
          image: dsort:latest
          imagePullPolicy: IfNotPresent
          # The workers share half of the memory limit, and the cores.
          args: [bench, --size=1GB, --dir=/scratch]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /scratch
      volumes:
        - name: scratch
          emptyDir: {}
