#!/bin/sh
# Runs one retraining, for cron or any other scheduler. It exits with the job's status.
# It reads MASTER, CORPUS and OUTPUT from the environment, and passes its arguments to the job.
# Relative paths start at the project's folder.
set -eu
cd "$(dirname "$0")/../.."
PATH="$PWD/.venv/bin:$PATH"
case "$MASTER" in
    local | "local["*) usual=conf/spark/local.conf ;;
    yarn) usual=conf/spark/yarn.conf ;;
    k8s://*) usual=conf/spark/kubernetes.conf ;;
    *) usual=conf/spark/standalone.conf ;;
esac

set -- jobs/run_all.py "${CONFIG:-conf/retrain.toml}" --input "$CORPUS" --output "$OUTPUT" "$@"

# --properties-file replaces the cluster's spark-defaults.conf, so the two files are joined.
defaults=${SPARK_CONF_DIR:-${SPARK_HOME:-$(find_spark_home.py)}/conf}/spark-defaults.conf
joined=$(mktemp)
trap 'rm -f "$joined"' EXIT
{ [ ! -f "$defaults" ] || cat "$defaults"; echo; cat "${PROPERTIES:-$usual}"; } >"$joined"

spark-submit --master "$MASTER" --properties-file "$joined" "$@" &
trap 'kill $!' INT TERM
wait $!
