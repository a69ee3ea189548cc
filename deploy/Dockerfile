# From the top of the repository: docker build --file deploy/Dockerfile --tag fencepost:0.1.0 .

# Not the slim image, which lacks the make that jemalloc needs.
FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
# jemalloc fixes its page size when it is built, and arm64 kernels have pages of up to 64 KiB.
RUN if [ "$(uname -m)" = aarch64 ]; then export JEMALLOC_SYS_WITH_LG_PAGE=16; fi \
    && cargo build --locked --release --package fencepost --bin fencepost

# Not distroless: an operator reads the admin token with cat, and the health check in compose.yaml uses bash.
FROM debian:trixie-slim
RUN groupadd --gid 10001 fencepost \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /var/lib/fencepost \
        --shell /usr/sbin/nologin fencepost \
    && install -d -o fencepost -g fencepost -m 0700 /var/lib/fencepost
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/LICENSE /usr/share/doc/fencepost/
COPY --from=build /source/target/release/fencepost /usr/local/bin/

# No address is set here, because a variable would win over the config file.
ENV FENCEPOST_STATE_DIR=/var/lib/fencepost
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 19000 19092
ENTRYPOINT ["fencepost"]
CMD ["run"]
