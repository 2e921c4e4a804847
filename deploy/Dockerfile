# A server or a worker, with git, ssh and OpenTofu. From the repository's root:
#   docker build -f deploy/Dockerfile -t corbel .
# Add the other tools that your stacks need in an image of your own.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/corbel-iac/corbel/internal/cli.releaseVersion=$VERSION" -o /corbel ./cmd/corbel

FROM mambaorg/micromamba:2 AS tools
RUN micromamba create --yes --prefix /tmp/tools --override-channels --channel conda-forge opentofu=1.11.5

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --no-create-home jobs \
    && install -d -m 0711 /var/lib/corbel
COPY --from=tools /tmp/tools/bin/tofu /usr/local/bin/
COPY --from=build /corbel /usr/local/bin/
# This makes /var/lib/corbel the default --data, for `corbel token` too.
ENV XDG_DATA_HOME=/var/lib
VOLUME /var/lib/corbel
EXPOSE 8420
# corbel is root so that its jobs can be another user's. tini reaps what tools leave.
ENTRYPOINT ["tini", "--", "corbel"]
CMD ["server", "--listen", "0.0.0.0:8420", "--run-as", "jobs"]
