# One gateway on a durable Redis. It reads ./gateway.json, and the variables in ./.env if there is one.
services:
  gateway:
    build: .
    ports: ["127.0.0.1:7411:7411"]
    env_file:
      - path: .env
        required: false
    environment:
      REDIS_URL: redis://redis:6379
    volumes:
      - type: bind
        source: ./gateway.json
        target: /config/gateway.json
        read_only: true
      - gateway:/data
    depends_on:
      redis: { condition: service_healthy }
    stop_grace_period: 15s
    restart: unless-stopped

  redis:
    image: redis:7-bookworm
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    volumes: ["redis:/data"]
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  gateway:
  redis:
