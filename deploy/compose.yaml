# Pombo on PostgreSQL. Set the three variables below, each from `openssl rand -hex 32`, and keep them.
name: pombo
services:
  pombo:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      POMBO_DATABASE: postgresql://pombo:${POSTGRES_PASSWORD:?}@postgres/pombo
      POMBO_API_KEY: ${POMBO_API_KEY:?}
      POMBO_SECRET_KEY: ${POMBO_SECRET_KEY:?}
    ports: ["127.0.0.1:8040:8040"]
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 60s
    restart: unless-stopped
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: pombo
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pombo]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
volumes:
  postgres:
