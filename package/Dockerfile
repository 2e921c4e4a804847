# The function's runtime image. From the repository's root:
#   docker build -f package/Dockerfile -t function-corbel .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/corbel-iac/corbel/internal/cli.releaseVersion=$VERSION" -o /corbel ./cmd/corbel

FROM scratch
COPY --from=build /corbel /corbel
USER 65532:65532
EXPOSE 9443
ENTRYPOINT ["/corbel", "function", "serve"]
