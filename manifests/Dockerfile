# From the repository's root: docker build -f manifests/Dockerfile .
FROM scratch AS base
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/kube-tether"]
CMD ["serve"]

# What `make image` builds on Linux, from a folder that holds the static binary.
FROM base AS prebuilt
COPY kube-tether /kube-tether

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY tests tests
COPY manifests/chart/providers.yaml manifests/chart/
COPY manifests/*.sh manifests/
ARG TRAIN=yes
RUN cp "$(manifests/static-binary.sh)" /kube-tether

FROM base
COPY --from=build /kube-tether /kube-tether
