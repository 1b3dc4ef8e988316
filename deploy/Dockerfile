# The two images of docker-compose.yml. docs/install.md describes the arguments.

ARG BASE_IMAGE=debian:bookworm-slim
ARG BUILD_IMAGE=${BASE_IMAGE}
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2.3.2

FROM ${BASE_IMAGE} AS base
COPY scripts/packages /opt/setup/scripts/
COPY scripts/lib/common.sh /opt/setup/scripts/lib/


# Debian has no S3 server, so MinIO comes from conda-forge, unless the image brings its own.
FROM ${MICROMAMBA_IMAGE} AS minio
USER root
RUN test -x /opt/minio/bin/minio || micromamba create --yes --quiet --always-copy \
    --prefix /opt/minio --override-channels --channel conda-forge minio-server


# PostgreSQL, Redis, the S3 server and the load balancer.
FROM base AS servers
RUN /opt/setup/scripts/packages host \
    && apt-get install -qy --no-install-recommends haproxy && rm -rf /var/lib/apt/lists/* \
    && useradd --system --no-create-home minio \
    && install -d -o postgres -g postgres /var/lib/berth/postgres \
        /etc/berth/logins/api /etc/berth/logins/template /etc/berth/logins/credential \
    && install -d -o redis -g redis /etc/berth/logins/redis \
    && install -d -o minio -g minio /var/lib/berth/s3 /etc/berth/logins/s3
COPY --from=minio /opt/minio/bin/minio /usr/local/bin/
COPY deploy/entry/ /opt/entry/


# A BUILD_IMAGE that already holds a build in /opt/berth is taken as it is.
FROM ${BUILD_IMAGE} AS build
COPY . /src
RUN test -d /opt/berth || { /src/scripts/packages build && /src/scripts/build \
    && mv /src/build/stage /opt/berth && rm -rf /src/build /var/cache/berth; }


# The six services, the keeper and the CLI. The large files that seldom change come first.
FROM base AS berth
RUN /opt/setup/scripts/packages libraries node && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/berth/share/berth/base.* /opt/berth/share/berth/vmlinux \
    /usr/local/share/berth/
COPY --from=build /opt/berth/share/berth/builder.* /opt/berth/share/berth/initramfs.cpio \
    /usr/local/share/berth/
COPY --from=build /opt/berth/bin/ /usr/local/bin/
COPY deploy/entry/ /opt/entry/
ENV BERTH_RUN_DIR=/run/berth
