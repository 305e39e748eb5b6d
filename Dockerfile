# Any Debian image with Node 26 or later will do.
ARG BASE=node:26-slim

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${BASE}
# tini reaps what connectors leave behind. redis-server is the private Redis, used without REDIS_URL.
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates redis-server tini \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --uid 10001 --user-group --create-home gateway \
  && install -d -o gateway -g gateway -m 0700 /data \
  && install -d /config
COPY --from=build /app/package.json /app/package.json
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY console /app/console
COPY examples/chat /app/examples/chat
RUN ln -s /app/dist/gateway/cli.js /usr/local/bin/mcpl-gateway

ENV NODE_ENV=production HOST=0.0.0.0 PORT=7411 DATA_DIR=/data
USER 10001:10001
# Every command reads gateway.json from here.
WORKDIR /config
VOLUME /data
EXPOSE 7411
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT}/health/ready`).then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["tini", "--", "mcpl-gateway"]
CMD ["serve"]
