{{- $project := dict "outfit" 1 "name" "operator" "gate" .Values.gate "registries" .Values.registries }}
{{- $files := merge (dict "outfit.yaml" (toJson $project)) .Values.files }}
{{- $runsJobs := or (eq .Values.executor "job") .Values.upgrades.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "outfit.name" . }}
  namespace: {{ .Release.Namespace | quote }}
data: {{- toYaml $files | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "outfit.name" . }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "outfit.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "outfit.selector" . | nindent 8 }}
        outfit.dev/stays-during-drain: "true"
      annotations:
        outfit.dev/settings: {{ toJson $files | sha256sum | quote }}
    spec:
      serviceAccountName: {{ include "outfit.name" . }}
      securityContext: {fsGroup: 65532}
      {{- with .Values.imagePullSecret }}
      imagePullSecrets: [{name: {{ . | quote }}}]
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations:
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
        {{- if .Values.upgrades.enabled }}
        # After a reboot it must come back on the node that it has cordoned, which may be the only one.
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "outfit.selector" . | nindent 14 }}
      containers:
        - name: operator
          image: {{ .Values.image | quote }}
          args:
            - --project=/etc/outfit
            - --cache=/var/cache/outfit
            - {{ print "--registry=" .Values.registry | quote }}
            - --executor={{ .Values.executor }}
            {{- if or $runsJobs .Values.webhook.enabled }}
            - {{ print "--image=" .Values.image | quote }}
            {{- end }}
            {{- if and $runsJobs .Values.imagePullSecret }}
            - {{ print "--image-pull-secret=" .Values.imagePullSecret | quote }}
            {{- end }}
            {{- if and (eq .Values.executor "job") .Values.registrySecret }}
            - {{ print "--registry-secret=" .Values.registrySecret | quote }}
            {{- end }}
            {{- with .Values.watchNamespace }}
            - {{ print "--namespace=" . | quote }}
            {{- end }}
            {{- if .Values.allowLoosening }}
            - --allow-loosening
            {{- end }}
            {{- if .Values.upgrades.enabled }}
            - --upgrades
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook={{ include "outfit.name" . }}
            {{- end }}
            {{- range .Values.webhook.exemptImages }}
            - {{ print "--exempt-image=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - {name: DOCKER_CONFIG, value: /run/outfit/registry}
            - {name: TMPDIR, value: /var/cache/outfit}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
            - {name: webhook, containerPort: 9443}
          livenessProbe: {httpGet: {path: /healthz, port: probes}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: probes}, timeoutSeconds: 5, periodSeconds: 3}
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "outfit.restricted" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/outfit}
            - {name: cache, mountPath: /var/cache/outfit}
            {{- if .Values.registrySecret }}
            - {name: registry, mountPath: /run/outfit/registry}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ include "outfit.name" . }}}}
        - {{ toJson (merge (dict "name" "cache") (.Values.cache | default (dict "emptyDir" dict))) }}
        {{- if .Values.registrySecret }}
        - {{- include "outfit.registrySecret" . | nindent 10 }}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
