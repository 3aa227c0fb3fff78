apiVersion: v1
kind: Service
metadata: {{- include "tether.metadata" . | nindent 2 }}
spec:
  selector: {{- include "tether.selector" . | nindent 4 }}
  ports:
  - {name: webhook, port: {{ .Values.service.port }}, targetPort: webhook}
  - {name: admin, port: {{ .Values.ports.admin }}, targetPort: admin}
