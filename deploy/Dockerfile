# The image of every service, the worker and the harness. Its context is the repository's root:
#
#   docker build -f deploy/Dockerfile -t registry.example/tender:0.1.0 .

# Of one Debian release, since `tender` is linked to the builder's C library.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim
ARG GO_IMAGE=golang:1.25-bookworm

# The builds that the tests use, checked against their pinned sums.
FROM $BASE_IMAGE AS renderers-amd64
ARG TENDER_CONDA_FORGE_URL
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl unzip zstd
COPY scripts/lib /src/scripts/lib
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
RUN source /src/scripts/lib/common.sh; source /src/scripts/lib/conda.sh; scratch=/tmp; mkdir /out; \
    for package in kubernetes-helm kustomize; do conda_unpack "$package" /out; done

# No builds are pinned for Arm, so these are the same releases from source, checked against Go's sum database.
FROM $GO_IMAGE AS renderers-arm64
ENV CGO_ENABLED=0 GOBIN=/out/bin
# Without the flags, helm would take a cluster of unknown version for Kubernetes 1.20.
RUN util=helm.sh/helm/v3/pkg/chartutil \
    && go install -ldflags "-X $util.k8sVersionMajor=1 -X $util.k8sVersionMinor=34" helm.sh/helm/v3/cmd/helm@v3.19.0 \
    && go install sigs.k8s.io/kustomize/kustomize/v5@v5.8.1

FROM renderers-${TARGETARCH:-amd64} AS renderers

FROM $RUST_IMAGE AS build
WORKDIR /src
COPY . .
# Without a static C library the build only warns, and runners would fail.
RUN cargo build --release --locked -p tender && ldd target/release/tender-harness | grep 'statically linked'

FROM $BASE_IMAGE
# ssh refuses to run as a user that /etc/passwd lacks. deploy/compose makes certificates with openssl.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates git openssh-client openssl \
    && rm -rf /var/lib/apt/lists/* \
    && echo 'tender:x:65535:65535::/home/tender:/bin/sh' >>/etc/passwd && echo 'tender:x:65535:' >>/etc/group \
    && install -d -o 65535 -g 65535 /home/tender \
    && ln -s usr/local/bin/tender-harness /tender-harness
COPY --from=renderers /out/bin/helm /out/bin/kustomize /usr/local/bin/
COPY --from=build /src/target/release/tender /src/target/release/tender-harness /usr/local/bin/
USER 65535:65535
ENV HOME=/home/tender
RUN tender --version && helm version --short && kustomize version
ENTRYPOINT ["tender"]
