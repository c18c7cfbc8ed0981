# Untested: no container engine has built this file.
ARG NODE=22

FROM node:${NODE}-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json ./
RUN npm ci --ignore-scripts
COPY src src
COPY console console
RUN npm run build && npm prune --omit=dev --ignore-scripts && chmod +x dist/cli/main.js

# DuckDB comes prebuilt for glibc.
FROM node:${NODE}-bookworm-slim
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY package.json tenant-cdc.schema.json LICENSE ./
COPY examples/kds examples/kds
RUN ln -s /app/dist/cli/main.js /usr/local/bin/tenant-cdc && install -d -o node -g node /srv/cdc /srv/cdc/data /srv/cdc/events

# Mount tenant-cdc.yaml here, and a volume on /srv/cdc/data.
WORKDIR /srv/cdc
USER node
ENTRYPOINT ["tenant-cdc"]
CMD ["run"]
