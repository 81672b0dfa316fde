{{- $argo := eq .Values.executor "argo" }}
{{- if ne $argo (not (empty .Values.argo.namespaces)) }}{{ fail "executor: argo and argo.namespaces go together" }}{{ end }}
{{- if and $argo .Values.webhook.enabled (not .Values.webhook.exemptImages) }}{{ fail "the webhook would refuse Argo's executor; list its image in webhook.exemptImages" }}{{ end }}
{{- $copying := list "digest" "tag" "source-repository" "target-repository" }}
{{- $stages := dict "prepare" $copying "promotion" $copying "cleanup" (list "digest" "candidate-repository" "mirror-repository") }}
{{- range $namespace := .Values.argo.namespaces }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: outfit-stage, namespace: {{ $namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: outfit-stage, namespace: {{ $namespace | quote }}}
rules:
  - {apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: outfit-stage, namespace: {{ $namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: outfit-stage}
subjects: [{kind: ServiceAccount, name: outfit-stage, namespace: {{ $namespace | quote }}}]
{{- range $stage, $parameters := $stages }}
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: outfit-{{ $stage }}, namespace: {{ $namespace | quote }}}
spec:
  entrypoint: {{ $stage }}
  serviceAccountName: outfit-stage
  securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
  {{- with $.Values.imagePullSecret }}
  imagePullSecrets: [{name: {{ . | quote }}}]
  {{- end }}
  arguments:
    parameters:
      {{- range $parameters }}
      - name: {{ . }}
      {{- end }}
      {{- if eq $stage "prepare" }}
      - {name: pull-secrets, value: ""}
      {{- end }}
  volumes:
    - {name: scratch, emptyDir: {}}
    {{- if eq $stage "prepare" }}
    # The Workflow of an object with pullSecrets has its own volume of this name.
    - {name: pull-secrets, projected: {}}
    {{- end }}
    {{- if $.Values.registrySecret }}
    - {{- include "outfit.registrySecret" $ | nindent 6 }}
    {{- end }}
  templates:
    - name: {{ $stage }}
      container:
        image: {{ $.Values.image | quote }}
        command: [outfit]
        args:
          - stage
          - {{ $stage }}
          - --report=/dev/termination-log
          {{- range (eq $stage "prepare" | ternary (append $parameters "pull-secrets") $parameters) }}
          - {{ printf "--%s={{workflow.parameters.%s}}" . . | quote }}
          {{- end }}
          {{- range $host, $settings := $.Values.registries }}
          {{- if $settings.plain_http }}
          - {{ print "--plain-http=" $host | quote }}
          {{- else if $settings.ca_file }}
          - {{ printf "--ca=%s=%s" $host (get $.Values.files $settings.ca_file | required "each ca_file must be a key of files") | quote }}
          {{- end }}
          {{- end }}
        env:
          - {name: DOCKER_CONFIG, value: /run/outfit/registry}
          - {name: TMPDIR, value: /scratch}
          {{- range $.Values.env }}
          - {{ toJson . }}
          {{- end }}
        resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 512Mi}}
        securityContext: {{- include "outfit.restricted" $ | nindent 10 }}
        volumeMounts:
          - {name: scratch, mountPath: /scratch}
          {{- if eq $stage "prepare" }}
          - {name: pull-secrets, mountPath: /run/outfit/pull}
          {{- end }}
          {{- if $.Values.registrySecret }}
          - {name: registry, mountPath: /run/outfit/registry}
          {{- end }}
{{- end }}
{{- end }}
