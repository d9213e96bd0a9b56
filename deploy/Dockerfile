# Not tried with Docker. From the repository's root:
#   docker build -f deploy/Dockerfile -t filbert .
FROM golang:1.27 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -o /filbert ./cmd/filbert

FROM scratch
COPY --from=build /filbert /filbert
USER 65532:65532
ENTRYPOINT ["/filbert"]
