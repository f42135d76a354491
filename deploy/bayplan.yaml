# The chart with its default values. Do not edit: run UPDATE_MANIFEST=1 scripts/test plain_manifest
apiVersion: v1
kind: Namespace
metadata:
  name: bayplan
---
# Source: bayplan/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "bayplan"
  namespace: "bayplan"
  labels:
    app.kubernetes.io/name: "bayplan"
    app.kubernetes.io/instance: "bayplan"
    app.kubernetes.io/version: "0.1.0"
---
# Source: bayplan/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: bayplan
  namespace: "bayplan"
  labels:
    app.kubernetes.io/instance: bayplan
    app.kubernetes.io/name: bayplan
    app.kubernetes.io/version: 0.1.0
data:
  settings.yaml: |
    {}
---
# Source: bayplan/templates/claim.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: bayplan
  namespace: "bayplan"
  labels:
    app.kubernetes.io/instance: bayplan
    app.kubernetes.io/name: bayplan
    app.kubernetes.io/version: 0.1.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
# Source: bayplan/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bayplan
  labels:
    app.kubernetes.io/name: "bayplan"
    app.kubernetes.io/instance: "bayplan"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: ["events","limitranges","namespaces","nodes","persistentvolumeclaims","persistentvolumes","resourcequotas","serviceaccounts","services"]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: ["pods","replicationcontrollers"]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["config-defaults","trivy-operator"]
    verbs: [list, watch]
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: ["mutatingwebhookconfigurations","validatingwebhookconfigurations"]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: ["daemonsets","deployments","replicasets","statefulsets"]
    verbs: [list, watch]
  - apiGroups: ["autoscaling"]
    resources: ["horizontalpodautoscalers"]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: ["cronjobs","jobs"]
    verbs: [list, watch]
  - apiGroups: ["cloud.google.com"]
    resources: ["computeclasses"]
    verbs: [list, watch]
  - apiGroups: ["cluster.x-k8s.io"]
    resources: ["machinedeployments","machinesets"]
    verbs: [list, watch]
  - apiGroups: ["confidentialcontainers.org"]
    resources: ["ccruntimes"]
    verbs: [list, watch]
  - apiGroups: ["config.openshift.io"]
    resources: ["schedulers"]
    verbs: [list, watch]
  - apiGroups: ["karpenter.sh"]
    resources: ["nodepools"]
    verbs: [list, watch]
  - apiGroups: ["kataconfiguration.openshift.io"]
    resources: ["kataconfigs"]
    verbs: [list, watch]
  - apiGroups: ["kueue.x-k8s.io"]
    resources: ["clusterqueues","localqueues","resourceflavors","workloads"]
    verbs: [list, watch]
  - apiGroups: ["machine.openshift.io"]
    resources: ["machinesets"]
    verbs: [list, watch]
  - apiGroups: ["monitoring.coreos.com"]
    resources: ["alertmanagers","prometheuses"]
    verbs: [list, watch]
  - apiGroups: ["node.k8s.io"]
    resources: ["runtimeclasses"]
    verbs: [list, watch]
  - apiGroups: ["nvidia.com"]
    resources: ["clusterpolicies","nvidiadrivers"]
    verbs: [list, watch]
  - apiGroups: ["operator.knative.dev"]
    resources: ["knativeservings"]
    verbs: [list, watch]
  - apiGroups: ["operators.coreos.com"]
    resources: ["catalogsources"]
    verbs: [list, watch]
  - apiGroups: ["policy"]
    resources: ["poddisruptionbudgets"]
    verbs: [list, watch]
  - apiGroups: ["postgresql.cnpg.io"]
    resources: ["clusters"]
    verbs: [list, watch]
  - apiGroups: ["resource.k8s.io"]
    resources: ["deviceclasses","devicetaintrules","resourceclaims","resourceclaimtemplates","resourceslices"]
    verbs: [list, watch]
  - apiGroups: ["scheduling.k8s.io"]
    resources: ["priorityclasses"]
    verbs: [list, watch]
  - apiGroups: ["sparkoperator.k8s.io"]
    resources: ["sparkapplications"]
    verbs: [list, watch]
  - apiGroups: ["storage.k8s.io"]
    resources: ["csinodes","storageclasses","volumeattachments"]
    verbs: [list, watch]
  # Its uid tells one cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: bayplan/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bayplan
  labels:
    app.kubernetes.io/name: "bayplan"
    app.kubernetes.io/instance: "bayplan"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bayplan
subjects:
  - kind: ServiceAccount
    name: "bayplan"
    namespace: "bayplan"
---
# Source: bayplan/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: bayplan
  namespace: "bayplan"
  labels:
    app.kubernetes.io/instance: bayplan
    app.kubernetes.io/name: bayplan
    app.kubernetes.io/version: 0.1.0
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: "bayplan"
    app.kubernetes.io/instance: "bayplan"
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Source: bayplan/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bayplan
  namespace: "bayplan"
  labels:
    app.kubernetes.io/instance: bayplan
    app.kubernetes.io/name: bayplan
    app.kubernetes.io/version: 0.1.0
spec:
  # The database has one writer.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: "bayplan"
      app.kubernetes.io/instance: "bayplan"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: bayplan
        app.kubernetes.io/name: bayplan
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "bayplan"
      automountServiceAccountToken: true
      # Service links would be BAYPLAN_* variables.
      enableServiceLinks: false
      os:
        name: linux
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: bayplan
          image: "bayplan:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=:8080
            - --auth=kubernetes
            - --auth-grace=1h
            - --config=/etc/bayplan/settings/settings.yaml
            - --log-format=json
            - --log-level=info
          env:
            - {name: BAYPLAN_DB, value: /data/bayplan.db}
            - {name: SQLITE_TMPDIR, value: /data}
          ports:
            - {name: http, containerPort: 8080}
          # No probe depends on the API server: the pod must stay reachable during an outage.
          startupProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/bayplan/settings, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: "bayplan"
        - name: settings
          configMap:
            name: bayplan
