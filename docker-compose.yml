# A cluster on one machine. See docs/cluster.md:
#   sh deploy/secrets.sh && docker compose up --build --detach
name: onlyif

x-application: &application
  build: .
  init: true
  restart: unless-stopped
  # Longer than ONLYIF_SHUTDOWN_GRACE, so that a stopping worker's calls finish.
  stop_grace_period: 100s
  # The secrets, and any ONLYIF_*, ANTHROPIC_*, OTEL_* or channel's settings of your own.
  env_file:
    - { path: .env, required: false }
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    ONLYIF_UI_URL: http://127.0.0.1:8233
    ONLYIF_STORE_URL: s3://content
    AWS_ENDPOINT_URL_S3: http://s3:8333
    AWS_ALLOW_HTTP: "true"
    AWS_ACCESS_KEY_ID: onlyif
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-}
    SAMPLE_DATABASE_URL: postgresql+psycopg://onlyif:${POSTGRES_PASSWORD:-}@postgres/samples
  depends_on:
    namespace: { condition: service_completed_successfully }
    s3: { condition: service_healthy }

x-admin: &admin
  image: temporalio/admin-tools:1.31.0
  entrypoint: [sh]
  volumes:
    - ./deploy:/deploy:ro

services:
  worker:
    <<: *application
    command: [python, worker.py]
    deploy: { replicas: 2 }

  serve:
    <<: *application
    command: [python, starter.py, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]

  # No secret has a default, and nothing starts without them.
  secrets:
    <<: *admin
    command: [/deploy/secrets.sh, --check]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
      S3_SECRET: ${S3_SECRET:-}
      ONLYIF_TOKEN: ${ONLYIF_TOKEN:-}
      ONLYIF_TELEMETRY_KEY: ${ONLYIF_TELEMETRY_KEY:-}

  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: onlyif
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
      POSTGRES_DB: samples
    command: [postgres, -c, max_connections=300]
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first-time set-up answers on its socket and then restarts.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=onlyif, --dbname=samples]
      interval: 3s
      retries: 40
    depends_on:
      secrets: { condition: service_completed_successfully }

  schema:
    <<: *admin
    command: [/deploy/schema.sh]
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD:-}
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: onlyif
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-}
      BIND_ON_IP: 0.0.0.0
      # Fixed for the life of the database.
      NUM_HISTORY_SHARDS: "64"
      DYNAMIC_CONFIG_FILE_PATH: /deploy/temporal.yaml
    volumes:
      - ./deploy:/deploy:ro
    ports: ["127.0.0.1:7233:7233"]
    depends_on:
      schema: { condition: service_completed_successfully }

  namespace:
    <<: *admin
    command: [/deploy/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on: [temporal]

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      namespace: { condition: service_completed_successfully }

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for credentials, so the others stay inside the container.
    command: server -dir=/data -ip=127.0.0.1 -master.peers=none -master.volumeSizeLimitMB=1024
      -volume.max=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: onlyif
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-}
    volumes:
      - content:/data
      - ./deploy:/deploy:ro
    healthcheck:
      test: [CMD, sh, /deploy/bucket.sh]
      start_period: 120s
      start_interval: 3s
      interval: 60s
      timeout: 60s
    depends_on:
      secrets: { condition: service_completed_successfully }

volumes:
  postgres:
  content:
