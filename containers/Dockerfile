# Build from the top of the source folder, with --target site or --target coordinator.
# docs/deployment.md says how to run each.
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY src src
RUN python -m venv /opt/evenhand
RUN /opt/evenhand/bin/pip install --no-cache-dir ".[deploy,privacy]"

FROM python:3.11-slim AS evenhand
COPY --from=build /opt/evenhand /opt/evenhand
# Libraries keep their caches under HOME, which any user must be able to write.
ENV PATH=/opt/evenhand/bin:$PATH HOME=/tmp
USER 10001:10001
# The kit holds the private key, so it is mounted and never copied into an image.
VOLUME /kit
ENTRYPOINT ["evenhand"]

FROM evenhand AS coordinator
EXPOSE 8002
CMD ["deploy", "coordinator", "/kit"]

FROM evenhand AS site
CMD ["deploy", "site", "/kit"]
