apiVersion: batch/v1
kind: Job
metadata:
  name: {{.Name}}
  {{- with .Namespace}}
  namespace: {{quote .}}
  {{- end}}
  labels:
    app.kubernetes.io/name: dsort
    app.kubernetes.io/instance: {{.Name}}
spec:
  completionMode: Indexed
  completions: {{.Pods}}
  parallelism: {{.Pods}}
  backoffLimit: {{.Failures}}
  backoffLimitPerIndex: {{.Failures}} # so that the wait for a new pod does not double with each failure of the others
  activeDeadlineSeconds: {{.Lease}} # the launcher keeps putting it off
  ttlSecondsAfterFinished: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dsort
        app.kubernetes.io/instance: {{.Name}}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # to remove what is in a host path
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        {{- with .Architectures}}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubernetes.io/arch
                    operator: In
                    values:
                      {{- range .}}
                      - {{quote .}}
                      {{- end}}
        {{- end}}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/instance: {{.Name}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/instance: {{.Name}}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        {{- if .OwnsVolumes}}
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        {{- end}}
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: dsort
          image: {{quote .Image}}
          imagePullPolicy: IfNotPresent
          command:
            {{- range .Command}}
            - {{quote .}}
            {{- end}}
          {{- with .PreStop}}
          lifecycle:
            preStop:
              exec:
                command:
                  {{- range .}}
                  - {{quote .}}
                  {{- end}}
          {{- end}}
          workingDir: {{.Home}}
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: HOME
              value: {{.Home}}
            - name: XDG_CACHE_HOME
              value: {{.Home}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- if .Resources.Requests}}
          resources:
            {{- with .Resources.Requests}}
            requests:
              {{- range $name, $amount := .}}
              {{$name}}: {{$amount}}
              {{- end}}
            {{- end}}
            {{- with .Resources.Limits}}
            limits:
              {{- range $name, $amount := .}}
              {{$name}}: {{$amount}}
              {{- end}}
            {{- end}}
          {{- end}}
          volumeMounts:
            - name: home
              mountPath: {{.Home}}
            - name: tmp
              mountPath: /tmp
            {{- range .Volumes}}
            - name: {{.Name}}
              mountPath: {{quote .Mount}}
            {{- end}}
      volumes:
        - name: home
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        {{- range .Volumes}}
        - name: {{.Name}}
          {{- if eq .Kind "hostpath"}}
          hostPath:
            path: {{quote .Mount}}
            type: Directory
          {{- else if eq .Kind "claim"}}
          persistentVolumeClaim:
            claimName: {{quote .Source}}
          {{- else if eq .Kind "class"}}
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                storageClassName: {{quote .Source}}
                resources:
                  requests:
                    storage: "{{.Size}}"
          {{- else if .Size}}
          emptyDir:
            sizeLimit: "{{.Size}}"
          {{- else}}
          emptyDir: {}
          {{- end}}
        {{- end}}
