# docs/kubernetes.md tells how to make the image, the Secrets and the nodes' certificates.

image:
  # Required: the target `berth` of deploy/Dockerfile, in a registry of yours.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# `allow` lets a node without KVM emulate its guests, which is slow and no security boundary.
emulation: refuse

# More of docs/settings.md, for every service. Each service has its own `settings` too.
settings: {}

# The names of Secrets that you make.
secrets:
  # PostgreSQL URLs, under the keys api, template and credential.
  database: berth-database
  # The key `url`.
  redis: berth-redis
  # The key `url`, with an s3:// URL.
  store: berth-store
  # The keys admin.key and master.key.
  keys: berth-keys
  # Each of these holds ca.crt, tls.crt, tls.key and any ca.crl, from `berth cert services`.
  apiTls: berth-api-tls
  templateTls: berth-template-tls
  credentialTls: berth-credential-tls

# Optional: a ConfigMap of PEM files, which every service finds in /etc/berth/trust.
trustConfigMap: ""

api:
  # With `autoscaling.enabled`, the least number.
  replicas: 2
  autoscaling: {enabled: true, maxReplicas: 10, cpuPercent: 70}
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  settings: {}
  service: {type: ClusterIP, port: 7070, annotations: {}}
  # Optional: a kubernetes.io/tls Secret, with which the API serves HTTPS.
  httpsSecret: ""
  # Optional: the domain under which sandboxes' ports are served.
  domain: ""

template:
  replicas: 2
  autoscaling: {enabled: true, maxReplicas: 4, cpuPercent: 70}
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  settings: {}

credential:
  replicas: 2
  autoscaling: {enabled: true, maxReplicas: 10, cpuPercent: 70}
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  settings: {}

node:
  nodeSelector: {berth/node: "true"}
  tolerations:
    - {key: berth/node, operator: Exists, effect: NoSchedule}
  # On each machine: the pool and the node's records, and what `berth cert node` made for it.
  dataPath: /var/lib/berth/node
  tlsPath: /etc/berth/tls
  # How long a node may take to suspend its sandboxes, before it is killed with the rest.
  drainSeconds: 1800
  # How many nodes an upgrade drains at once.
  maxUnavailable: 1
  priorityClassName: ""
  # For each of its containers. Give no memory limit: it may bind the VMs too.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  settings: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers. Who may reach the API; empty means anyone.
  clients: []
  # Who may reach the gRPC ports of api, template and credential, besides Berth; empty means nobody.
  integrators: []
  # Who may read metrics; empty means nobody.
  monitors: []
  # Where PostgreSQL and Redis are; no peers means anywhere.
  databases: {peers: [], ports: [5432, 6379]}
