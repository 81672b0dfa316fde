{{- define "outfit.name" -}}{{ .Release.Name }}-operator{{- end }}

{{- define "outfit.selector" -}}
app.kubernetes.io/name: outfit-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "outfit.restricted" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "outfit.registrySecret" -}}
name: registry
secret:
  secretName: {{ .Values.registrySecret | quote }}
  items: [{key: .dockerconfigjson, path: config.json}]
{{- end }}

{{/* Takes root, a suffix for the name, a namespace ("" for all) and rules. */}}
{{- define "outfit.grant" -}}
{{- $kind := ternary "Role" "ClusterRole" (ne .namespace "") }}
{{- $name := printf "%s-%s" (include "outfit.name" .root) .suffix }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
rules: {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ include "outfit.name" .root }}, namespace: {{ .root.Release.Namespace | quote }}}]
{{- end }}
