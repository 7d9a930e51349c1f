{{- $labels := include "pombo.labels" (dict "root" $ "role" "api") -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pombo.name" . }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: http, port: 8040, targetPort: http}
