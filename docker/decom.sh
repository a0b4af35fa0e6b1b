#!/bin/bash
# With spark.decommission.enabled, Kubernetes runs this before it stops an executor's pod.
# SIGPWR, which tini passes on, asks the executor to hand over its data and exit. Waiting keeps
# Kubernetes from stopping it sooner, and ends with the container.
kill -s PWR 1 && exec sleep infinity
