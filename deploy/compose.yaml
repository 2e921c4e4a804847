# PostgreSQL, a server and two workers. In this folder:
#
#   export CORBEL_KEY=$(corbel secret keygen) POSTGRES_PASSWORD=$(openssl rand -hex 16)   # keep both
#   export ALLOW_REPO=https://git.example/platform
#   docker compose up --detach --build
#   docker compose exec server corbel token create --role admin
name: corbel

x-corbel: &corbel
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  environment:
    CORBEL_KEY: ${CORBEL_KEY:?set it to a key from corbel secret keygen}
    CORBEL_DATABASE_URL: postgres://corbel:${POSTGRES_PASSWORD:?}@database/corbel?sslmode=disable
  depends_on:
    database:
      condition: service_healthy

services:
  database:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: corbel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, corbel]
      interval: 2s
      retries: 30

  server:
    <<: *corbel
    command: [server, --listen, "0.0.0.0:8420", --no-worker, --allow-repo, "${ALLOW_REPO:?set it to a prefix of your repositories}"]
    ports:
      - 127.0.0.1:8420:8420
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8420/healthz"]

  worker:
    <<: *corbel
    command: [worker, --run-as, jobs]
    # A worker that is stopped finishes its applies first.
    stop_grace_period: 1h
    deploy:
      replicas: 2

volumes:
  database:
