# An image for wordkiln's driver and executors on Kubernetes. It also runs on its own:
#   docker build -t wordkiln .
#   docker run -v "$PWD:/data" -u "$(id -u)" wordkiln wordkiln run --input /data/corpus --output /data/out
ARG SPARK_VERSION=4.0.1

# Spark's own image has Python 3.10, which is too old. Only Spark and its scripts are taken from it.
FROM spark:${SPARK_VERSION}-scala2.13-java17-ubuntu AS spark

FROM python:3.11-slim-bookworm
ARG SPARK_VERSION
RUN apt-get update \
    && apt-get install -y --no-install-recommends gosu libnss-wrapper openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --system --gid 185 spark \
    && useradd --system --uid 185 --gid spark --create-home spark
COPY --from=spark --chown=spark:spark /opt/spark /opt/spark
COPY --from=spark /opt/entrypoint.sh /opt/decom.sh /opt/

COPY pyproject.toml README.md LICENSE /src/
COPY conf /src/conf
COPY pipeline /src/pipeline
RUN pip install --no-cache-dir "pyspark==${SPARK_VERSION}" "/src[evaluation,faiss,hub,spark,wordpiece]" \
    && rm -rf /src \
    && mkdir /opt/wordkiln \
    && wordkiln init launcher > /opt/wordkiln/launcher.py

ENV SPARK_HOME=/opt/spark PYSPARK_PYTHON=/usr/local/bin/python NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /opt/spark/work-dir
USER 185
ENTRYPOINT ["/opt/entrypoint.sh"]
