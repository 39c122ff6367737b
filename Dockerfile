FROM python:3.13-slim AS build
WORKDIR /build
COPY pyproject.toml manifest.json README.md LICENSE ./
COPY src src
RUN python -m venv --without-pip /opt/app && python -m pip --python /opt/app/bin/python install --no-cache-dir .

FROM python:3.13-slim
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/app /opt/app
# Whichever user the container runs as can write here.
ENV GITEA_CACHE_DIR=/tmp/cache XDG_STATE_HOME=/tmp/state
USER 65532:65532
ENTRYPOINT ["/opt/app/bin/gitea-mcp-py"]
