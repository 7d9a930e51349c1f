# Build the image from deploy/Dockerfile, and push it to your own registry.
image:
  repository: ""
  tag: ""  # By default, the chart's appVersion.
  pullSecrets: []

secret:
  # A Secret that you create. Its keys are database, api_key and secret_key, and during a change of
  # key also old_secret_key.
  name: pombo
  # "variables" passes the keys as environment variables, and "files" mounts them.
  as: variables
  # With "files": a volume that holds them instead of the Secret, such as a CSI secret store's.
  volume: {}
  hasOldSecretKey: false

# Any settings of docs/configuration.md, as in the TOML file.
settings: {}
# More variables for the containers, such as the OTEL_ ones.
env: []

# How long an API pod keeps serving after SIGTERM, while it is taken out of the Service.
shutdownDelaySeconds: 10

api:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
worker:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 512Mi}

migration:
  enabled: true
  # A Secret with the same keys, if the role that may create tables is not the pods' own.
  secretName: ""
