# docker build --tag tacita:0.2.0 .
ARG BUILDER=rust:1.95-bookworm
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --features s3

FROM ${BASE}
# Authorities are trusted for the object store alone. Tacita's own peers are pinned keys.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/tacita /usr/local/bin/
USER 10001:10001
EXPOSE 4433/udp 4433/tcp 9464/tcp
ENTRYPOINT ["tacita"]
