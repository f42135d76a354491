{{- define "bayplan.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Short enough to take the suffix "-webhook". */}}
{{- define "bayplan.fullname" -}}
{{- $name := include "bayplan.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "bayplan.selector" -}}
app.kubernetes.io/name: {{ include "bayplan.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "bayplan.labels" -}}
{{ include "bayplan.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Takes the root, a suffix for the name, and more labels. */}}
{{- define "bayplan.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "bayplan.fullname" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "bayplan.labels" $root | fromYaml) (index . 2 | default dict) | toYaml | nindent 2 }}
{{- end -}}

{{- define "bayplan.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "bayplan.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "bayplan.hasMetrics" -}}
{{- if or .Values.metrics.enabled .Values.serviceMonitor.enabled }}true{{ end -}}
{{- end -}}

{{/* The name of the Secret, or nothing. */}}
{{- define "bayplan.database" -}}
{{- (.Values.database | default dict).secret | default "" -}}
{{- end -}}

{{- define "bayplan.checkDatabase" -}}
{{- $audit := .Values.audit | default dict -}}
{{- $hasReplicas := gt (int (.Values.replicas | default 1)) 1 -}}
{{- if not (include "bayplan.database" .) -}}
{{- if or .Values.hub $hasReplicas }}{{ fail "hub and replicas need PostgreSQL: set database.secret" }}{{ end -}}
{{- else if .Values.hub -}}
{{- if or .Values.webhook.enabled $audit.volume .Values.settings .Values.clusterName .Values.prometheusRule.enabled -}}
{{- fail "a hub watches no cluster: webhook, audit, settings, clusterName and prometheusRule are for its collectors" -}}
{{- end -}}
{{- else if not .Values.clusterName -}}
{{- fail "one database holds many clusters: set clusterName" -}}
{{- else if not .Values.signingKeySecret -}}
{{- fail "with a database there is no volume to keep the signing key on: set signingKeySecret" -}}
{{- else if and $hasReplicas $audit.tokenSecret -}}
{{- fail "only the replica that writes takes the audit webhook: with replicas, use audit.volume" -}}
{{- end -}}
{{- end -}}

{{/* reads.yaml, and one entry more for each adapter in the settings. */}}
{{- define "bayplan.reads" -}}
{{ .Files.Get "reads.yaml" }}
{{- range dig "operands" "adapters" list (.Values.settings | default dict) }}
{{- if not .manifestsOnly }}
{{- $group := .group | default "" }}
{{- if contains "." $group }}
{{- $usual := printf "%ss" (lower .kind) }}
{{- $usual = regexReplaceAll "(s|x|z|ch|sh)s$" $usual "${1}es" }}
{{- $usual = regexReplaceAll "([^aeiou])ys$" $usual "${1}ies" }}
- {{ dict "group" $group "resources" (list (.plural | default $usual)) "warn" true | toJson }}
{{- else if and (eq .kind "ConfigMap") .names }}
- {{ dict "group" "" "resources" (list "configmaps") "names" .names "warn" true | toJson }}
{{- else if ne .kind "DaemonSet" }}
{{- fail (printf "the adapter for %s must name a custom resource's group, DaemonSet, or ConfigMap with names" .kind) }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The default is here too, since `helm upgrade --reuse-values` does not read values.yaml. */}}
{{- define "bayplan.webhookPort" -}}
{{- .Values.webhook.port | default 10250 -}}
{{- end -}}

{{/* Empty when the dashboard is reached only by a port-forward. */}}
{{- define "bayplan.externalUrl" -}}
{{- $ingress := .Values.ingress.enabled | ternary (print "https://" .Values.ingress.host) "" -}}
{{- .Values.externalUrl | default $ingress -}}
{{- end -}}

{{- define "bayplan.redirectUrl" -}}
{{- .Values.oauth2Proxy.redirectUrl | default (printf "https://%s/oauth2/callback" .Values.ingress.host) -}}
{{- end -}}
