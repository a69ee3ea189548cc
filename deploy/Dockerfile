# scripts/release makes this image with no download, by giving its own files in place of the stage `files`.
# Where that script cannot run, as on macOS: docker build --file deploy/Dockerfile --tag fencepost:0.1.0 .

FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN scripts/release --no-image

FROM scratch AS files
COPY --from=build /source/target/dist/root /

FROM scratch
COPY --from=files /etc /etc
COPY --from=files /usr /usr
COPY --from=files --chown=10001:10001 /var/lib /var/lib
# No address is set here, because a variable would win over the config file.
ENV FENCEPOST_STATE_DIR=/var/lib/fencepost PATH=/usr/local/bin
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 19000 19092
ENTRYPOINT ["fencepost"]
CMD ["run"]
