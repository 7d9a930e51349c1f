{{- range $role := list "api" "worker" }}
{{- $own := get $.Values $role }}
{{- $name := printf "%s-%s" (include "pombo.name" $) $role }}
{{- $labels := include "pombo.labels" (dict "root" $ "role" $role) }}
{{- $delay := ternary (int $.Values.shutdownDelaySeconds) 0 (eq $role "api") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      # After the delay, the longest attempt needs 15 s more to be recorded.
      terminationGracePeriodSeconds: {{ add $delay (include "pombo.longestTimeout" $) 15 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      {{- include "pombo.pod" (dict "root" $ "secretName" $.Values.secret.name) | nindent 6 }}
          args: [serve, --role={{ $role }}, --host=0.0.0.0, --port=8040, --shutdown-delay={{ $delay }}s]
          ports:
            - {name: http, containerPort: 8040}
          startupProbe:  # A node that migrates as it starts may take a while.
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          resources: {{ toJson $own.resources }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
