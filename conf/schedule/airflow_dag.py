"""Weekly retraining, for Airflow 3.2. Copy this file to the DAG folder, and edit the constants."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

SCRIPT = "/opt/wordkiln/conf/schedule/retrain.sh"
JOB = {
    "MASTER": "spark://HOST:7077",
    "CORPUS": "s3://BUCKET/corpus",
    "OUTPUT": "s3://BUCKET/vectors",
}
TIME_LIMIT = timedelta(hours=12)  # of one try
# A retry resumes after a fault. After these exit statuses, it would only fail again.
FINAL = {2: "the settings or the input are wrong", 3: "a gate refused the new version"}


@dag(schedule="0 3 * * 0", start_date=datetime(2026, 1, 1, tzinfo=UTC), max_active_runs=1)
def wordkiln_retrain() -> None:
    @task(retries=3, retry_delay=timedelta(minutes=5), execution_timeout=TIME_LIMIT)
    def retrain() -> None:
        with subprocess.Popen([SCRIPT], env=os.environ | JOB) as job:
            try:
                status = job.wait()
            finally:
                job.terminate()  # at the time limit; the script passes this on to Spark
        if status in FINAL:
            raise AirflowFailException(FINAL[status])
        if status:
            raise subprocess.CalledProcessError(status, SCRIPT)

    retrain()


wordkiln_retrain()
