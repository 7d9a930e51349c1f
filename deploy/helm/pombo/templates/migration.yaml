{{- if .Values.migration.enabled }}
{{- $labels := include "pombo.labels" (dict "root" $ "role" "migration") -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "pombo.name" . }}-migration
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- $secretName := .Values.migration.secretName | default .Values.secret.name }}
      {{- include "pombo.pod" (dict "root" $ "secretName" $secretName) | nindent 6 }}
          args: [db, migrate]
          resources: {{ toJson .Values.api.resources }}
{{- end }}
