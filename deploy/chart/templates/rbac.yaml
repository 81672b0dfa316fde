{{- define "outfit.rules.mirror" -}}
- {apiGroups: [outfit.dev], resources: [mirroredimages], verbs: [get, list, watch, patch]}
- {apiGroups: [outfit.dev], resources: [mirroredimages/status], verbs: [update]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- if eq .Values.executor "inline" }}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- else if eq .Values.executor "job" }}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
{{- else }}
- {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch, create, delete]}
{{- end }}
{{- end }}

{{- define "outfit.rules.own" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [outfit-operator], verbs: [get, update]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- if .Values.webhook.enabled }}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "outfit.name" . }}], verbs: [get, update]}
{{- end }}
{{- end }}

{{- define "outfit.rules.webhook" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [{{ include "outfit.name" . }}]
  verbs: [get, update]
{{- end }}

{{- define "outfit.rules.nodes" -}}
- {apiGroups: [outfit.dev], resources: [nodeversions], verbs: [get, list, watch]}
- {apiGroups: [outfit.dev], resources: [nodeversions/status], verbs: [update]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- define "outfit.rules.steps" -}}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "outfit.name" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- $grants := dict "mirror" .Values.watchNamespace "own" .Release.Namespace }}
{{- if .Values.webhook.enabled }}{{ $_ := set $grants "webhook" "" }}{{ end }}
{{- if .Values.upgrades.enabled }}{{ $_ := set $grants "nodes" "" }}{{ $_ := set $grants "steps" "kube-system" }}{{ end }}
{{- range $suffix, $namespace := $grants }}
{{ include "outfit.grant" (dict "root" $ "suffix" $suffix "namespace" $namespace "rules" (include (print "outfit.rules." $suffix) $)) }}
{{- end }}
{{- /* Nobody but the operator may write a status, since the webhook goes by it. */}}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "outfit.name" $ }}-{{ $role }}
  labels: {rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"}
rules:
  - {apiGroups: [outfit.dev], resources: [mirroredimages], verbs: [{{ $verbs }}]}
{{- end }}
