{{- /* Takes root, a path, and the values of the label that it is for. */}}
{{- define "outfit.webhook" -}}
name: {{ .path }}.images.outfit.dev
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Fail
clientConfig:
  service: {name: {{ include "outfit.name" .root }}, namespace: {{ .root.Release.Namespace | quote }}, path: /{{ .path }}}
rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
namespaceSelector:
  matchExpressions:
    - {key: outfit.dev/images, operator: Exists}
    {{- with .mode }}
    - {key: outfit.dev/images, operator: {{ . }}, values: [warn]}
    {{- end }}
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .root.Release.Namespace | quote }}]}
    {{- with .root.Values.watchNamespace }}
    - {key: kubernetes.io/metadata.name, operator: In, values: [{{ . | quote }}]}
    {{- end }}
# An update that changes no image, such as the removal of a finalizer, mustn't depend on the operator.
matchConditions:
  - name: images-change
    expression: >-
      request.operation == 'CREATE' || request.?subResource.orValue('') != '' ||
      object.spec.containers.map(c, c.image) != oldObject.spec.containers.map(c, c.image) ||
      object.spec.?initContainers.orValue([]).map(c, c.image) != oldObject.spec.?initContainers.orValue([]).map(c, c.image)
{{- end }}

{{- if .Values.webhook.enabled }}
# The operator fills this, and the configurations' caBundle.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "outfit.name" . }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "outfit.name" . }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector: {{- include "outfit.selector" . | nindent 4 }}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "outfit.name" . }}
webhooks:
  - reinvocationPolicy: IfNeeded
    {{- include "outfit.webhook" (dict "root" . "path" "rewrite") | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "outfit.name" . }}
webhooks:
  # Any other value than warn enforces, so that a misspelt one doesn't fail open.
  - {{- include "outfit.webhook" (dict "root" . "path" "enforce" "mode" "NotIn") | nindent 4 }}
  - {{- include "outfit.webhook" (dict "root" . "path" "warn" "mode" "In") | nindent 4 }}
{{- end }}
