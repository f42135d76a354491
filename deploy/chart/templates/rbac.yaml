{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "bayplan.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bayplan.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if and .Values.rbac.create (or (not .Values.hub) (eq .Values.auth.mode "kubernetes")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bayplan.fullname" . }}
  labels:
    {{- include "bayplan.labels" . | nindent 4 }}
rules:
  {{- if not .Values.hub }}
  {{- range include "bayplan.reads" . | fromYamlArray }}
  - apiGroups: [{{ quote .group }}]
    resources: {{ toJson .resources }}
    {{- with .names }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [list, watch]
  {{- end }}
  {{- end }}
  # Its uid tells one cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  {{- if eq .Values.auth.mode "kubernetes" }}
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "bayplan.fullname" . }}
  labels:
    {{- include "bayplan.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "bayplan.fullname" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "bayplan.serviceAccount" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- $teams := .Values.auth.ownNamespaces | default dict }}
{{- if $teams.groups }}
{{- if ne .Values.auth.mode "kubernetes" }}
{{- fail "auth.ownNamespaces needs auth.mode kubernetes; with none, whoever gets in sees every namespace" }}
{{- end }}
{{- if not .Values.rbac.create }}
{{- fail "auth.ownNamespaces needs rbac.create; or bind the rule in docs/reference/teams.md yourself" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bayplan.fullname" . }}-own-namespaces
  labels:
    {{- include "bayplan.labels" . | nindent 4 }}
rules:
  - nonResourceURLs:
      - /bayplan/own-namespaces
      {{- range $teams.clusters }}
      - {{ print "/bayplan/own-namespaces/clusters/" . | quote }}
      {{- end }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "bayplan.fullname" . }}-own-namespaces
  labels:
    {{- include "bayplan.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "bayplan.fullname" . }}-own-namespaces
subjects:
  {{- range $teams.groups }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
