apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bayplan.metadata" (list . "" nil) | nindent 2 }}
data:
  settings.yaml: |
    {{- .Values.settings | default dict | toYaml | nindent 4 }}
