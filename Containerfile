# `tfleet serve`, or any other command, in a container. docs/guides/install.md says how to run it.
FROM rust:1.94-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package tfleet

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git iproute2 \
       openssh-client slirp4netns tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home tfleet \
    && install -d -m 700 -o tfleet -g tfleet /data
COPY --from=build /source/target/release/tfleet /usr/local/bin/tfleet

USER 1000:1000
ENV TFLEET_HOME=/data
WORKDIR /data
VOLUME /data
EXPOSE 7480
# Something must reap the processes that jobs leave.
ENTRYPOINT ["tini", "--", "tfleet"]
CMD ["serve", "--listen", "0.0.0.0:7480"]
