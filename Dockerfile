# Builds for the platform that it is asked for, amd64 or arm64: docker buildx build --platform linux/amd64,linux/arm64 .
FROM rust:1.95-bookworm AS build
WORKDIR /build

# The dependencies get a layer of their own, which lasts until the manifest or the lock file changes.
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && echo 'fn main() {}' > src/main.rs && touch src/lib.rs && cargo build --release --locked && rm -r src

COPY migrations migrations
COPY templates templates
COPY static static
COPY docs/reference/findings.md docs/reference/findings.md
COPY src src
# COPY keeps the files' times, which may be older than the stand-in's build.
RUN touch src/main.rs src/lib.rs && cargo build --release --locked && mkdir data

FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title="Bayplan" org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/bayplan/LICENSE
COPY --from=build /build/target/release/bayplan /usr/local/bin/bayplan
COPY --from=build --chown=65532:65532 /build/data /data
USER 65532:65532
ENV BAYPLAN_DB=/data/bayplan.db SQLITE_TMPDIR=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/bayplan"]
CMD ["--help"]
