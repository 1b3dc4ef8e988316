# Berth with each service in a container of its own. docs/install.md tells how to use it, and why
# each privilege is needed.

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  network: ${BERTH_BUILD_NETWORK:-default}
  args: [BASE_IMAGE, BUILD_IMAGE, MICROMAMBA_IMAGE]

x-container: &container
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 8m, max-file: "2"}}

x-health: &health
  interval: 5s
  timeout: 20s
  retries: 3
  start_period: 2m

# postgres and keeper build the two images. The rest depend on them, or else docker-compose 1 could
# come to an image before it is built, and ask a registry for it.
x-server: &server
  <<: *container
  image: ${BERTH_IMAGE:-berth}-servers
  depends_on:
    postgres: {condition: service_started}

x-service: &service
  <<: *container
  image: ${BERTH_IMAGE:-berth}
  env_file: deploy/berth.env

x-node-service: &node-service
  <<: *service
  pid: service:keeper
  security_opt: ["no-new-privileges:true", "apparmor:unconfined"]
  tmpfs: [/tmp, /var/lib/berth]
  depends_on:
    keeper: {condition: service_healthy}

services:
  postgres:
    <<: *server
    build: {<<: *build, target: servers}
    depends_on: {}
    user: postgres
    command: [/opt/entry/postgres]
    stop_signal: SIGINT
    shm_size: 256m
    networks: [data]
    volumes:
      - postgres:/var/lib/berth/postgres
      - api-login:/etc/berth/logins/api
      - template-login:/etc/berth/logins/template
      - credential-login:/etc/berth/logins/credential
    healthcheck: {<<: *health, test: [CMD, /usr/lib/postgresql/15/bin/pg_isready, -h, /tmp]}

  redis:
    <<: *server
    user: redis
    command: [/opt/entry/redis]
    networks: [data]
    volumes:
      - redis-login:/etc/berth/logins/redis
    healthcheck:
      <<: *health
      test: REDISCLI_AUTH=$$(cat /etc/berth/logins/redis/password) redis-cli -e ping

  s3:
    <<: *server
    user: minio
    command: [/opt/entry/s3]
    networks: [store]
    volumes:
      - s3:/var/lib/berth/s3
      - s3-login:/etc/berth/logins/s3
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, 'exec 3<>/dev/tcp/127.0.0.1/9000 &&
        printf "GET /minio/health/ready HTTP/1.0\r\nHost: s3\r\n\r\n" >&3 &&
        grep -q "^HTTP/1.. 200" <&3']

  balancer:
    <<: *server
    user: haproxy
    command: [/opt/entry/balancer]
    environment:
      BERTH_PORT: ${BERTH_PORT:-7070}
    ports: ["${BERTH_ADDRESS:-127.0.0.1}:${BERTH_PORT:-7070}:${BERTH_PORT:-7070}"]
    networks: [front]
    healthcheck:
      <<: *health
      test: [CMD, curl, --silent, --fail, --noproxy, "*", "http://127.0.0.1:1936/"]
      start_period: 10m

  api:
    <<: *service
    command: [/opt/entry/service, api]
    environment:
      BERTH_DATABASE_URL:
      BERTH_REDIS_URL:
      BERTH_LISTEN: 0.0.0.0:${BERTH_PORT:-7070}
      BERTH_URL: http://127.0.0.1:${BERTH_PORT:-7070}
      # Each replica has a socket of its own.
      BERTH_API_GRPC: unix:///tmp/api/grpc.sock
    networks: [front, data]
    volumes:
      - api:/var/lib/berth
      - api-login:/etc/berth/logins/api:ro
      - redis-login:/etc/berth/logins/redis:ro
      - template-socket:/run/berth/template:ro
      - credential-socket:/run/berth/credential:ro
      - vm-socket:/run/berth/vm:ro
      - network-socket:/run/berth/network:ro
      - volume-socket:/run/berth/volume:ro
    depends_on:
      keeper: {condition: service_started}
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    # Healthy once a create would succeed.
    healthcheck: {<<: *health, test: [CMD, berth, status], start_period: 10m}

  template:
    <<: *service
    command: [/opt/entry/service, template]
    environment: [BERTH_DATABASE_URL]
    networks: [data]
    volumes:
      - template-login:/etc/berth/logins/template:ro
      - template-socket:/run/berth/template
    depends_on:
      keeper: {condition: service_started}
      postgres: {condition: service_healthy}
    healthcheck: {<<: *health, test: [CMD, berth-template, --check]}

  credential:
    <<: *service
    command: [/opt/entry/service, credential]
    environment: [BERTH_DATABASE_URL, BERTH_REDIS_URL]
    networks: [data]
    volumes:
      - credential:/var/lib/berth
      - credential-login:/etc/berth/logins/credential:ro
      - redis-login:/etc/berth/logins/redis:ro
      - credential-socket:/run/berth/credential
      - injection-socket:/run/berth/injection
    depends_on:
      keeper: {condition: service_started}
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck: {<<: *health, test: [CMD, berth-credential, --check]}

  keeper:
    <<: *service
    build: {<<: *build, target: berth}
    command: [/opt/entry/keeper]
    cap_add: [CHOWN, DAC_OVERRIDE, KILL, MKNOD, SETGID, SETPCAP, SETUID, SYS_ADMIN, SYS_CHROOT]
    security_opt: ["no-new-privileges:true", "apparmor:unconfined", "seccomp:unconfined"]
    device_cgroup_rules: ["c 10:232 rwm"]
    networks: [egress]
    volumes:
      - node:/var/lib/berth/node
      - keeper-socket:/run/berth/keeper
    healthcheck: {<<: *health, test: [CMD, berth-keeper, --check]}

  vm:
    <<: *node-service
    command: [/opt/entry/service, vm]
    cap_add: [DAC_OVERRIDE, MKNOD, NET_ADMIN, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]
    devices: [/dev/net/tun]
    device_cgroup_rules: ["c 10:232 rwm"]
    network_mode: none
    volumes:
      - keeper-socket:/run/berth/keeper:ro
      - vm-socket:/run/berth/vm
    healthcheck: {<<: *health, test: [CMD, berth-vm, --check]}

  network:
    <<: *node-service
    command: [/opt/entry/service, network]
    cap_add: [NET_ADMIN, NET_BIND_SERVICE, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]
    devices: [/dev/net/tun]
    network_mode: service:keeper
    volumes:
      - keeper-socket:/run/berth/keeper:ro
      - credential-socket:/run/berth/credential:ro
      - injection-socket:/run/berth/injection:ro
      - network-socket:/run/berth/network
    healthcheck: {<<: *health, test: [CMD, berth-network, --check]}

  volume:
    <<: *node-service
    command: [/opt/entry/service, volume]
    environment: [BERTH_STORE_URL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, MKNOD, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]
    device_cgroup_rules: ["b 7:* rwm", "c 10:237 rwm"]
    networks: [store]
    volumes:
      - s3-login:/etc/berth/logins/s3:ro
      - volume-socket:/run/berth/volume
    depends_on:
      keeper: {condition: service_healthy}
      s3: {condition: service_healthy}
    healthcheck: {<<: *health, test: [CMD, berth-volume, --check]}

networks:
  front:
  data:
  store:
  egress:

volumes:
  api:
  credential:
  node:
  postgres:
  s3:
  api-login:
  credential-login:
  redis-login:
  s3-login:
  template-login:
  credential-socket:
  injection-socket:
  keeper-socket:
  network-socket:
  template-socket:
  vm-socket:
  volume-socket:
