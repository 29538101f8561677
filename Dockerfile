# The same image as `go -C deploy/release run .` writes without a container engine.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION=0.1.0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
    -ldflags="-s -w -X ostler.example/ostler/internal/version.Version=$VERSION" \
    -o /out/ ./cmd/ostler ./cmd/ostler-agent ./deploy/etcd
RUN mkdir /doc && cp LICENSE /doc/copyright && \
    go run ./deploy/licenses /doc/third-party-licenses.txt ./cmd/ostler ./cmd/ostler-agent ./deploy/etcd
RUN compiler=gcc; \
    if [ "$TARGETARCH" != "$(go env GOHOSTARCH)" ]; then \
        apt-get update && apt-get install -y --no-install-recommends crossbuild-essential-$TARGETARCH || exit 1; \
        compiler=$(dpkg-architecture -A $TARGETARCH -q DEB_TARGET_GNU_TYPE)-gcc; \
    fi; \
    mkdir /library && go run ./deploy/library /library/libostler.so $compiler

# The agent runs the host's own lnetctl and lfs, so the image needs no base.
FROM scratch
COPY --from=build /out/ /usr/bin/
COPY --from=build /library/ /usr/lib/ostler/
COPY --from=build /doc/ /usr/share/doc/ostler/
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["/usr/bin/ostler"]
