ARG BUILDER=rust:1.95-bookworm
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
# A profile of Cargo.toml. `quick` builds sooner, and makes slow programs that are only for tests.
ARG PROFILE=release
WORKDIR /src
COPY . .
# Dependencies stay built in the cache mounts. Our own sources are touched, because cargo goes by modification times
# and the cache may come from another checkout. jemalloc fixes its page size when built, and arm64 kernels use up to 64 KiB.
RUN --mount=type=cache,id=tenantstore-target,target=/target,sharing=locked \
    --mount=type=cache,id=tenantstore-registry,target=/usr/local/cargo/registry,sharing=locked \
    find . -type f -exec touch {} + \
    && if [ "$(uname -m)" = aarch64 ]; then export JEMALLOC_SYS_WITH_LG_PAGE=16; fi \
    && cargo build --profile "$PROFILE" --locked --target-dir /target -p tenantstore -p tenantstore-operator \
    && install -d /out/bin /out/data \
    && install -s "/target/$PROFILE/tenantstore" "/target/$PROFILE/tenantstore-operator" /out/bin

FROM ${BASE}
COPY --from=build /out/bin/ /usr/local/bin/
# The base has no root certificates, and a bucket is reached over TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
WORKDIR /data
EXPOSE 9201
ENTRYPOINT ["/usr/local/bin/tenantstore"]
# This port is open to the network, so the store starts only with tokens (TENANTSTORE_WRITE_TOKEN_FILE and
# TENANTSTORE_READ_TOKEN_FILE) or with TENANTSTORE_NO_AUTH=true.
CMD ["serve", "--data-dir=/data/tenantstore", "--listen=0.0.0.0:9201"]
