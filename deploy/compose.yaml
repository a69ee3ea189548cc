# One broker behind three replicas and HAProxy, to try it out. Clients on this host use 127.0.0.1:19092.
#
#   docker compose --file deploy/compose.yaml up --build --wait
#   docker compose --file deploy/compose.yaml exec fencepost-1 fencepost status
name: fencepost

x-replica: &replica
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  depends_on: [kafka]
  environment:
    FENCEPOST_CONFIG: /etc/fencepost/fencepost.toml
  networks: [default, brokers]
  volumes:
    - ./compose.toml:/etc/fencepost/fencepost.toml:ro
    # Mount the folder, because a mounted file goes stale when an editor replaces it.
    - ../policies:/etc/fencepost/policies:ro
    # The volume has no name, so that each replica gets its own.
    - /var/lib/fencepost
  healthcheck:
    test: [CMD, fencepost, ready]
    interval: 5s
    timeout: 3s
    start_period: 1m
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits:
    nofile: 65536
  stop_grace_period: 30s
  restart: unless-stopped

services:
  fencepost-1:
    <<: *replica
    hostname: fencepost-1
    ports:
      - 127.0.0.1:19000:19000 # admin
  fencepost-2:
    <<: *replica
    hostname: fencepost-2
  fencepost-3:
    <<: *replica
    hostname: fencepost-3

  haproxy:
    image: haproxy:2.6
    depends_on: [fencepost-1, fencepost-2, fencepost-3]
    environment:
      # A container may come back at another address.
      FOLLOW_DNS: "1"
    ports:
      - 127.0.0.1:19092:19092 # bootstrap
      - 127.0.0.1:19093:19093 # node 1
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    ulimits:
      nofile: 65536
    restart: unless-stopped

  # The broker publishes no port, and shares a network with the replicas alone.
  kafka:
    image: apache/kafka:4.4.0
    environment:
      CLUSTER_ID: TzpG3HwtTWS3TbfikFzScg
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The internal topics ask for three brokers by default.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    networks: [brokers]
    volumes:
      - data:/var/lib/kafka/data
    stop_grace_period: 30s
    restart: unless-stopped

networks:
  brokers:
    internal: true

volumes:
  data:
