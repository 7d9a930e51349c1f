# From the repository's root: docker build -f deploy/Dockerfile -t pombo .
ARG BASE=python:3.11-slim
FROM $BASE
# Optional parts, with commas between them, such as otel,aws.
ARG EXTRAS=""
COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}" \
    && useradd --system pombo \
    && install -d -o pombo -m 700 /data
USER pombo
ENV POMBO_HOST=0.0.0.0 POMBO_DATA_DIR=/data
VOLUME /data
EXPOSE 8040
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8040/readyz')"]
ENTRYPOINT ["pombo"]
CMD ["serve"]
