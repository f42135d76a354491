image:
  # No image is published: build and push one, as docs/reference/install.md shows.
  repository: bayplan
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:...; takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

auth:
  # kubernetes: a bearer token that may list nodes and all pods. none: whoever can connect.
  mode: kubernetes
  # How long those who are signed in stay in while the API server cannot be asked.
  grace: 1h
  # Application teams (docs/reference/teams.md): each member sees only the namespaces in which they may list pods.
  ownNamespaces:
    # Kubernetes groups, as the API server names them.
    groups: []
    # In a fleet: other clusters in which a namespace of the same name is theirs too, or "*".
    clusters: []

# The settings file (docs/reference/settings.md). A change takes effect without a restart.
# Each adapter under operands.adapters extends the ClusterRole and the webhook; give its `plural` if that is irregular.
settings: {}

notify:
  # Secrets for the receivers in settings.notify. Each key is mounted as the file /secrets/KEY.
  secrets: []
# Where notifications and alerts link to. Defaults to the Ingress, else to http://localhost:8080.
externalUrl: ""

log:
  format: json
  level: info

# PostgreSQL in place of the volume (docs/reference/postgres.md). The chart does not install one.
database:
  # A Secret whose key `url` is postgres://USER:PASSWORD@HOST/NAME. It is also mounted at /etc/bayplan/database, so
  # the URL may name its other keys, as in ?sslmode=verify-full&sslrootcert=/etc/bayplan/database/ca.crt
  secret: ""
  key: url
# What the fleet calls this cluster. Required with a database, except on a hub.
clusterName: ""
# More than one needs a database. One of them writes, and the others stand by.
replicas: 1
# Serve every cluster in the database, and watch none. The ClusterRole then only signs people in.
hub: false

persistence:
  # Without a volume, history ends with the pod.
  enabled: true
  # Room for the history's size cap (4Gi by default), its write-ahead log and one backup.
  size: 10Gi
  # Empty takes the cluster's default. SQLite needs block storage, not NFS.
  storageClass: ""
  existingClaim: ""
  # Keep the PVC when the release is uninstalled.
  keep: true

# The request covers 45,000 pods, and the limit the largest cluster; see docs/performance.md.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi

# kubernetes.io/os: linux is always added.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
extraEnv: []

# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  # The Secret with the host's certificate. Leave it empty only where TLS ends before the Ingress.
  tlsSecretName: ""

metrics:
  # A port with /metrics and no sign-in. A ServiceMonitor turns it on too.
  enabled: false
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where the alerts link to. Defaults to externalUrl.
  dashboardUrl: ""

networkPolicy:
  enabled: false
  # Who may reach each port, as NetworkPolicy peers. Empty is the pods of the release's namespace.
  # `kubectl port-forward` always may, and the webhook's port is open to all, as the API server has no pod to select.
  dashboardFrom: []
  metricsFrom: []

# Single sign-on. Bayplan then listens on loopback, and only the sidecar reaches it.
oauth2Proxy:
  enabled: false
  image: quay.io/oauth2-proxy/oauth2-proxy:v7.15.1
  issuerUrl: ""
  # Defaults to https://<ingress.host>/oauth2/callback.
  redirectUrl: ""
  # A Secret with the keys client-id, client-secret and cookie-secret.
  existingSecret: ""
  # Who may sign in. With auth.mode none, one of the two is required.
  allowedGroups: []
  emailDomains: []
  extraArgs: []
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 128Mi

# Who made each change (docs/reference/audit.md).
audit:
  # A volume with the audit log, or with exports of it, such as {persistentVolumeClaim: {claimName: audit}}.
  volume: {}
  # A Secret with the key `token`. It opens port 8444 of the webhook's Service, with that certificate.
  tokenSecret: ""

# A Secret with the key `key`, which signs checkpoints (docs/reference/seal.md). By default one is made on the volume.
# Required with a database, where it also encrypts session cookies. A hub needs a key of its own, and the chart makes one.
signingKeySecret: ""

# Warnings at `kubectl apply`. It never refuses anything.
webhook:
  enabled: false
  # The pod's port. A private GKE control plane reaches only 443 and 10250. On EKS Fargate the kubelet has 10250: use 8443.
  port: 10250
  timeoutSeconds: 2
  namespaceSelector: {}
  # Without cert-manager, the chart makes a certificate and keeps it across upgrades.
  certManager:
    enabled: false
    # Empty makes a self-signed Issuer.
    issuerRef: {}
