{{- $name := include "bayplan.fullname" . -}}
{{- $image := .Values.image -}}
{{- $hasMetrics := include "bayplan.hasMetrics" . -}}
{{- $hasProxy := .Values.oauth2Proxy.enabled -}}
{{- $secrets := (.Values.notify | default dict).secrets -}}
{{- $receivers := (.Values.settings | default dict).notify -}}
{{- if and (not $secrets) (contains "File\":\"/secrets/" (toJson $receivers)) -}}
{{- fail "settings.notify names a file under /secrets: list the Secret that holds it in notify.secrets" -}}
{{- end -}}
{{- $audit := .Values.audit | default dict -}}
{{- if and $audit.tokenSecret (not .Values.webhook.enabled) -}}
{{- fail "audit.tokenSecret uses the webhook's Service and certificate: set webhook.enabled" -}}
{{- end -}}
{{- include "bayplan.checkDatabase" . -}}
{{- $database := include "bayplan.database" . -}}
{{- $mounts := dict -}}
{{- with $database }}{{ $_ := set $mounts "database" (dict "secret" (dict "secretName" .)) }}{{ end -}}
{{- with $audit.volume }}{{ $_ := set $mounts "audit-log" . }}{{ end -}}
{{- with $audit.tokenSecret }}{{ $_ := set $mounts "audit" (dict "secret" (dict "secretName" .)) }}{{ end -}}
{{- $keySecret := .Values.signingKeySecret | default (.Values.hub | default false | ternary (print $name "-session") "") -}}
{{- with $keySecret }}{{ $_ := set $mounts "signing" (dict "secret" (dict "secretName" .)) }}{{ end -}}
{{- /* Behind the sidecar, the kubelet cannot reach Bayplan's own port. */ -}}
{{- $probePort := $hasProxy | ternary 4180 8080 -}}
{{- if and $hasProxy $hasMetrics }}{{ $probePort = 9090 }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bayplan.metadata" (list . "" nil) | nindent 2 }}
spec:
  {{- if $database }}
  replicas: {{ .Values.replicas | default 1 }}
  strategy:
    type: RollingUpdate
  {{- else }}
  # The database has one writer.
  replicas: 1
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- include "bayplan.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "bayplan.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "bayplan.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      # Service links would be BAYPLAN_* variables.
      enableServiceLinks: false
      os:
        name: linux
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- range $field := list "tolerations" "affinity" "imagePullSecrets" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if gt (int (.Values.replicas | default 1)) 1 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "bayplan.selector" . | nindent 14 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: bayplan
          {{- if $image.digest }}
          image: "{{ $image.repository }}@{{ $image.digest }}"
          {{- else }}
          image: "{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion | toJson | trimAll "\"" }}"
          {{- end }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - serve
            {{- if $hasProxy }}
            - --listen=127.0.0.1:8080
            - --allow-host={{ (include "bayplan.redirectUrl" . | urlParse).host }}
            {{- else }}
            - --listen=:8080
            {{- end }}
            - --auth={{ .Values.auth.mode }}
            - --auth-grace={{ .Values.auth.grace }}
            {{- if .Values.hub }}
            - --no-watch
            {{- else }}
            - --config=/etc/bayplan/settings/settings.yaml
            {{- end }}
            {{- with .Values.clusterName }}
            - {{ print "--cluster-name=" . | quote }}
            {{- end }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            {{- with include "bayplan.externalUrl" . }}
            - {{ print "--external-url=" . | quote }}
            {{- end }}
            {{- if $hasMetrics }}
            - --metrics-listen=:9090
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-listen=:{{ include "bayplan.webhookPort" . }}
            - --tls-cert=/etc/bayplan/tls/tls.crt
            - --tls-key=/etc/bayplan/tls/tls.key
            {{- end }}
            {{- if $audit.volume }}
            - --audit-log=/etc/bayplan/audit-log
            {{- end }}
            {{- if $audit.tokenSecret }}
            - --audit-listen=:8444
            - --audit-token-file=/etc/bayplan/audit/token
            {{- end }}
            {{- if $keySecret }}
            - --signing-key=/etc/bayplan/signing/key
            {{- end }}
          env:
            {{- if $database }}
            - name: BAYPLAN_DB
              valueFrom:
                secretKeyRef: {name: {{ quote $database }}, key: {{ .Values.database.key | default "url" | quote }}}
            {{- else }}
            - {name: BAYPLAN_DB, value: /data/bayplan.db}
            - {name: SQLITE_TMPDIR, value: /data}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if or (not $hasProxy) $hasMetrics .Values.webhook.enabled }}
          ports:
            {{- if not $hasProxy }}
            - {name: http, containerPort: 8080}
            {{- end }}
            {{- if $hasMetrics }}
            - {name: metrics, containerPort: 9090}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ include "bayplan.webhookPort" . }}}
            {{- end }}
            {{- if $audit.tokenSecret }}
            - {name: audit, containerPort: 8444}
            {{- end }}
          {{- end }}
          # No probe depends on the API server: the pod must stay reachable during an outage.
          startupProbe:
            httpGet: {path: /healthz, port: {{ $probePort }}}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: {{ $probePort }}}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $probePort }}}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- if not $database }}
            - {name: data, mountPath: /data}
            {{- end }}
            - {name: settings, mountPath: /etc/bayplan/settings, readOnly: true}
            {{- if .Values.webhook.enabled }}
            - {name: tls, mountPath: /etc/bayplan/tls, readOnly: true}
            {{- end }}
            {{- if $secrets }}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            {{- end }}
            {{- range $mount, $_ := $mounts }}
            - {name: {{ $mount }}, mountPath: /etc/bayplan/{{ $mount }}, readOnly: true}
            {{- end }}
        {{- if $hasProxy }}
        {{- include "bayplan.sidecar" . | nindent 8 }}
        {{- end }}
      volumes:
        {{- if not $database }}
        - name: data
          {{- if .Values.persistence.enabled }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default $name | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- end }}
        - name: settings
          configMap:
            name: {{ $name }}
        {{- if .Values.webhook.enabled }}
        - name: tls
          secret:
            secretName: {{ $name }}-webhook
        {{- end }}
        {{- range $mount, $source := $mounts }}
        - name: {{ $mount }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
        {{- with $secrets }}
        - name: secrets
          projected:
            # A missing one shows as a failing receiver, and does not keep the dashboard from starting.
            sources:
              {{- range . }}
              - secret: {name: {{ quote . }}, optional: true}
              {{- end }}
        {{- end }}
