{{- define "tether.selector" -}}
app.kubernetes.io/name: kube-tether
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tether.labels" -}}
{{ include "tether.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "tether.metadata" -}}
name: {{ .Values.name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "tether.labels" . | nindent 2 }}
{{- end }}

{{/* Every action that a rule has anywhere, overrides included, as " deny warn ". Takes (list $ RULE). */}}
{{- define "tether.actions" -}}
{{- $config := (first .).Values.config | default dict }}
{{- $rule := last . }}
{{- printf " %v " (dig $rule "deny" ($config.rules | default dict)) }}
{{- range $config.overrides }}{{ printf "%v " (dig $rule "" (.rules | default dict)) }}{{ end }}
{{- end }}
