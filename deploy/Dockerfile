# Build from the top of the checkout: docker build -f deploy/Dockerfile -t conformal-monitor:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /usr/src/conformal-monitor
COPY pyproject.toml README.md LICENSE ./
COPY monitor ./monitor
RUN python -m venv /opt/conformal-monitor \
    && /opt/conformal-monitor/bin/pip install --no-cache-dir ".[avro,river]"

FROM python:3.11-slim
COPY --from=build /opt/conformal-monitor /opt/conformal-monitor
# Group 0 may write too, for platforms that run images under an arbitrary user.
RUN install -d -o 10001 -g 0 -m 770 /var/lib/conformal-monitor
# Compiled code is cached on the volume: it is specific to the CPU, and its folder must be writable.
ENV PATH=/opt/conformal-monitor/bin:$PATH \
    HOME=/var/lib/conformal-monitor \
    XDG_CACHE_HOME=/var/lib/conformal-monitor/cache \
    PYTHONDONTWRITEBYTECODE=1
USER 10001:0
WORKDIR /var/lib/conformal-monitor
VOLUME /var/lib/conformal-monitor
EXPOSE 9655
HEALTHCHECK --start-period=5m --timeout=10s \
    CMD ["python", "-c", "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:9655/healthz')"]
ENTRYPOINT ["conformal-monitor"]
CMD ["run", "--listen", "0.0.0.0:9655", "--state", "/var/lib/conformal-monitor/state"]
