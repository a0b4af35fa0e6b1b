# An image for wordkiln's driver and executors on Kubernetes. It also runs on its own, as any user:
#   docker build -t wordkiln .
#   docker run -v "$PWD:/data" -u "$(id -u)" wordkiln wordkiln run --input /data/corpus --output /data/out
FROM python:3.11-slim-bookworm

# Java's package fails to install without the folder for its manual pages.
RUN mkdir -p /usr/share/man/man1 \
    && apt-get update \
    && apt-get install -y --no-install-recommends libnss-wrapper openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --system --gid 185 spark \
    && useradd --system --uid 185 --gid spark --home-dir /tmp spark

# The package pyspark is the image's only Spark. SPARK_VERSION replaces its line in the lock file.
ARG SPARK_VERSION
ARG EXTRAS=evaluation,faiss,hub,wordpiece
ARG PACKAGES=/usr/local/lib/python3.11/site-packages
ENV SPARK_HOME=$PACKAGES/pyspark
COPY pyproject.toml requirements.lock README.md LICENSE /src/
COPY conf /src/conf
COPY pipeline /src/pipeline
# The libraries' own tests and the Scala shell of Spark Connect only take space.
RUN sed -i "${SPARK_VERSION:+s/^pyspark==.*/pyspark==$SPARK_VERSION/}" /src/requirements.lock \
    && pip install --no-cache-dir --constraint /src/requirements.lock "/src[spark${EXTRAS:+,$EXTRAS}]" \
    && cd "$PACKAGES" \
    && find numba pandas pyarrow scipy -type d -name tests -prune -exec rm -r {} + \
    && rm -rf pyspark/jars/connect-repl /src

# /opt/spark has the usual layout of a Spark image. Any user may write to the working folder.
RUN mkdir /opt/spark /opt/wordkiln \
    && mkdir -m 1777 /opt/spark/work-dir \
    && ln -s "$SPARK_HOME/bin" "$SPARK_HOME/jars" /opt/spark/ \
    && wordkiln init launcher > /opt/wordkiln/launcher.py
COPY docker/entrypoint.sh docker/decom.sh /opt/

ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba PYSPARK_PYTHON=/usr/local/bin/python
WORKDIR /opt/spark/work-dir
USER 185
ENTRYPOINT ["tini", "-s", "--", "/opt/entrypoint.sh"]
CMD ["wordkiln", "--help"]
