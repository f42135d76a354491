{{- if and .Values.hub (not .Values.signingKeySecret) }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (print (include "bayplan.fullname" .) "-session") }}
# The hub's replicas encrypt session cookies with this key.
apiVersion: v1
kind: Secret
metadata:
  {{- include "bayplan.metadata" (list . "-session" nil) | nindent 2 }}
data:
  key: {{ dig "data" "key" "" $existing | default (genPrivateKey "ed25519" | b64enc) }}
{{- end }}
