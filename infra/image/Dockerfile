# The image of a MicroVM runner. Lambda builds it from a zip of this file and the arm64 agent,
# starts it, and takes a snapshot that every runner is a clone of. So nothing here may be secret or
# unique: a runner learns who it is from its `run` hook.
FROM public.ecr.aws/lambda/microvms:al2023-minimal

# The archivers and findutils are for the scripts that roots call; the minimal image lacks them.
RUN dnf install -y --setopt=install_weak_deps=0 \
      ca-certificates findutils git-core gzip openssh-clients shadow-utils tar unzip \
    && dnf clean all

RUN useradd --uid 1000 --user-group --home-dir /var/lib/tfleet/home --no-create-home tfleet \
    && install -d -m 0755 /var/lib/tfleet \
    && install -d -m 0700 -o tfleet -g tfleet \
      /var/lib/tfleet/home /var/lib/tfleet/agent /var/lib/tfleet/work /var/lib/tfleet/engines

# A zip need not keep a file's mode.
COPY tfleet-agent /usr/local/bin/tfleet-agent
RUN chmod 0755 /usr/local/bin/tfleet-agent

USER 1000:1000
ENV HOME=/var/lib/tfleet/home
WORKDIR /var/lib/tfleet/home

# The port of the hooks in infra/modules/compute-providers/microvm/image.tf.
EXPOSE 9000
ENTRYPOINT ["/usr/local/bin/tfleet-agent", "microvm", "--listen", "0.0.0.0:9000", \
  "--dir", "/var/lib/tfleet/agent", \
  "--work-dir", "/var/lib/tfleet/work", \
  "--engine-dir", "/var/lib/tfleet/engines"]
