# From the repository's root:
#   docker build -f deploy/Dockerfile -t shardfeed:0.1.0 .
#   docker build -f deploy/Dockerfile -t shardfeed-trainer:0.1.0 --target trainer .
FROM debian:12 AS build
WORKDIR /source
COPY . .
RUN ./dev package

# For the example Job.
FROM python:3.11-slim-bookworm AS trainer
RUN --mount=from=build,source=/source/build/dist,target=/dist \
    pip install --no-cache-dir /dist/shardfeed-*.whl torch
COPY client/examples/train_fashion.py /opt/
USER 10001:10001

# It runs as any user, as NFS may demand.
FROM debian:12-slim
RUN --mount=from=build,source=/source/build/dist,target=/dist \
    groupadd --gid 10001 shardfeed && \
    useradd --uid 10001 --gid 10001 --home-dir /var/cache/shardfeed --shell /usr/sbin/nologin shardfeed && \
    apt-get update && \
    apt-get install -y --no-install-recommends /dist/shardfeed_*.deb python3 && \
    rm -rf /var/lib/apt/lists/* && \
    chmod -R a+rX /etc/shardfeed && \
    chmod 1777 /var/cache/shardfeed
USER 10001:10001
ENV XDG_CACHE_HOME=/var/cache
EXPOSE 50551 50552
ENTRYPOINT ["shardfeed-server"]
CMD ["--help"]
