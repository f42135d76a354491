{{- define "bayplan.sidecar" -}}
{{- $proxy := .Values.oauth2Proxy -}}
{{- $asksKubernetes := eq .Values.auth.mode "kubernetes" -}}
{{- $secret := required "oauth2Proxy.existingSecret is required" $proxy.existingSecret -}}
{{- if not (or $proxy.redirectUrl .Values.ingress.host) -}}
{{- fail "oauth2Proxy needs ingress.host or oauth2Proxy.redirectUrl" -}}
{{- end -}}
{{- if not (or $asksKubernetes $proxy.allowedGroups $proxy.emailDomains) -}}
{{- fail "with auth.mode none, set oauth2Proxy.allowedGroups or oauth2Proxy.emailDomains" -}}
{{- end -}}
- name: oauth2-proxy
  image: {{ $proxy.image | quote }}
  args:
    - --http-address=:4180
    - --upstream=http://127.0.0.1:8080
    - --provider=oidc
    - {{ print "--oidc-issuer-url=" (required "oauth2Proxy.issuerUrl is required" $proxy.issuerUrl) | quote }}
    - {{ print "--redirect-url=" (include "bayplan.redirectUrl" .) | quote }}
    - --code-challenge-method=S256
    - --cookie-samesite=lax
    - --skip-provider-button
    - --skip-jwt-bearer-tokens
    - --skip-auth-route=GET=^/(healthz|readyz)$
    - --api-route=^/(api/|metrics$)
    - --request-logging=false
    {{- if $asksKubernetes }}
    - --pass-authorization-header
    - --cookie-refresh=4m
    {{- end }}
    {{- range $proxy.emailDomains | default (list "*") }}
    - {{ print "--email-domain=" . | quote }}
    {{- end }}
    {{- range $proxy.allowedGroups }}
    - {{ print "--allowed-group=" . | quote }}
    {{- end }}
    {{- range $proxy.extraArgs }}
    - {{ quote . }}
    {{- end }}
  env:
    {{- range list "client-id" "client-secret" "cookie-secret" }}
    - name: OAUTH2_PROXY_{{ upper . | replace "-" "_" }}
      valueFrom:
        secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}
    {{- end }}
  ports:
    - {name: http, containerPort: 4180}
  readinessProbe:
    httpGet: {path: /ping, port: 4180}
  resources:
    {{- toYaml $proxy.resources | nindent 4 }}
  securityContext:
    {{- toYaml .Values.securityContext | nindent 4 }}
{{- end -}}
