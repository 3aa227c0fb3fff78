apiVersion: v1
kind: ConfigMap
metadata: {{- include "tether.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- .Values.config | default dict | toYaml | nindent 4 }}
