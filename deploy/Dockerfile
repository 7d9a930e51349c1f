# From the repository's root: docker build -f deploy/Dockerfile -t pombo .
FROM python:3.11-slim
COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir /source \
    && useradd --uid 10001 pombo \
    && install -d -o pombo -m 700 /data
USER 10001
ENV POMBO_HOST=0.0.0.0 POMBO_DATA_DIR=/data
VOLUME /data
EXPOSE 8040
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8040/readyz')"]
ENTRYPOINT ["pombo"]
CMD ["serve"]
