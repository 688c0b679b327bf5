FROM golang:1.26.8-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -trimpath -o /clew ./cmd/clew

# A node runs users' commands, so the image has a shell. curl is for health checks.
FROM debian:13.2-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner of the folder on which it is mounted.
RUN useradd --uid 10001 --create-home clew \
    && install -d -o clew -g clew -m 0700 /var/lib/clew \
    && install -d -o clew -g clew /tokens/node /tokens/prometheus /tokens/users
COPY --from=build /clew /usr/local/bin/clew
USER clew
WORKDIR /home/clew
ENTRYPOINT ["clew"]
