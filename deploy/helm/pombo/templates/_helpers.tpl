{{- define "pombo.name" -}}
{{ ternary .Release.Name (printf "%s-pombo" .Release.Name) (contains "pombo" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "pombo.labels" -}}
app.kubernetes.io/name: pombo
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{/* The longest timeout of any policy, in seconds. No built-in policy has one over 15 s. */}}
{{- define "pombo.longestTimeout" -}}
{{- $longest := 15 }}
{{- $units := dict "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 }}
{{- range .Values.settings.policies }}
  {{- $seconds := 0.0 }}
  {{- range regexFindAll "[0-9.]+ *(ms|s|m|h|d)" (.timeout | default "" | toString | lower) -1 }}
    {{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[a-z]+" .))) }}
  {{- end }}
  {{- $longest = max $longest (ceil $seconds) }}
{{- end }}
{{- $longest }}
{{- end }}

{{/* A pod, up to the fields of its container that differ by role. */}}
{{- define "pombo.pod" -}}
{{- $values := .root.Values }}
{{- $asFiles := eq $values.secret.as "files" }}
{{- if not (or $asFiles (eq $values.secret.as "variables")) }}
  {{- fail "secret.as: use variables or files" }}
{{- end -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: data, emptyDir: {}}
  {{- if $asFiles }}
  - name: secret
    {{- if $values.secret.volume }}
    {{- toYaml $values.secret.volume | nindent 4 }}
    {{- else }}
    secret: {secretName: {{ .secretName | quote }}, defaultMode: 288}  # 0440
    {{- end }}
  {{- end }}
containers:
  - name: pombo
    image: "{{ required "image.repository: name the image that you built" $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: data, mountPath: /data}
      {{- if $asFiles }}
      - {name: secret, mountPath: /run/secrets/pombo, readOnly: true}
      {{- end }}
    env:
      - {name: POMBO_DATA_DIR, value: /data}
      - {name: TMPDIR, value: /data}
      {{- $keys := list "database" "api_key" "secret_key" }}
      {{- if $values.secret.hasOldSecretKey }}{{ $keys = append $keys "old_secret_key" }}{{ end }}
      {{- range $keys }}
      {{- if $asFiles }}
      - {name: POMBO_{{ upper . }}_FILE, value: /run/secrets/pombo/{{ . }}}
      {{- else }}
      - name: POMBO_{{ upper . }}
        valueFrom: {secretKeyRef: {name: {{ $.secretName | quote }}, key: {{ . }}}}
      {{- end }}
      {{- end }}
      {{- range $name, $value := $values.settings }}
      - name: POMBO_{{ upper $name }}
        value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
      {{- end }}
      {{- range $values.env }}
      - {{ toJson . }}
      {{- end }}
    command: [pombo]
{{- end }}
