# An image with spraynic, perftest and the verbs utilities. From the top of the checkout:
#   docker build -f scripts/Dockerfile -t spraynic .
FROM debian:12 AS build
COPY . /src
RUN /src/scripts/package /packages

FROM debian:12
COPY --from=build /packages/*.deb /tmp/
RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y /tmp/spraynic_*.deb jq && \
    rm -rf /tmp/spraynic_*.deb /var/lib/apt/lists/*
CMD ["spraynic", "doctor"]
