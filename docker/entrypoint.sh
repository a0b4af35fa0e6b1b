#!/bin/bash
# Starts the container. Spark on Kubernetes passes `driver` or `executor`, and describes the pod in
# environment variables. Any other arguments are run as a command.
set -e

# Java takes the home folder from the passwd entry, and Spark cannot start without one.
# nss_wrapper supplies an entry without root.
name_the_user() {
    local accounts
    accounts=$(mktemp -d)
    echo "wordkiln:x:$UID:$(id -g)::$HOME:/bin/sh" > "$accounts/passwd"
    export NSS_WRAPPER_PASSWD=$accounts/passwd NSS_WRAPPER_GROUP=/etc/group
    export LD_PRELOAD=libnss_wrapper.so${LD_PRELOAD:+:$LD_PRELOAD}
}

# The pod is already the place that cluster mode asked for, so from here the job is a client.
run_driver() {
    exec "$SPARK_HOME/bin/spark-submit" --deploy-mode client \
        --conf "spark.driver.bindAddress=$SPARK_DRIVER_BIND_ADDRESS" \
        --conf "spark.executorEnv.SPARK_DRIVER_POD_IP=$SPARK_DRIVER_BIND_ADDRESS" \
        "$@"
}

run_executor() {
    # The JVM's options are numbered from 0. Their order matters, and they may hold spaces.
    local options=() variable=SPARK_JAVA_OPT_0
    while [[ -v $variable ]]; do
        options+=("${!variable}")
        variable=SPARK_JAVA_OPT_${#options[@]}
    done

    local folder classpath=
    for folder in "$SPARK_CONF_DIR" "$HADOOP_CONF_DIR" "$SPARK_CLASSPATH" "$SPARK_HOME/jars/*" \
        "$SPARK_EXTRA_CLASSPATH" "$SPARK_DIST_CLASSPATH"; do
        classpath+=${folder:+$folder:}
    done
    if [[ $SPARK_EXECUTOR_LIBRARY_PATH ]]; then
        export LD_LIBRARY_PATH=$SPARK_EXECUTOR_LIBRARY_PATH${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    fi

    exec java "${options[@]}" "-Xmx$SPARK_EXECUTOR_MEMORY" -classpath "$classpath$PWD" \
        org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \
        --app-id "$SPARK_APPLICATION_ID" \
        --cores "$SPARK_EXECUTOR_CORES" \
        --driver-url "$SPARK_DRIVER_URL" \
        --executor-id "$SPARK_EXECUTOR_ID" \
        --hostname "$SPARK_EXECUTOR_POD_IP" \
        --podName "$SPARK_EXECUTOR_POD_NAME" \
        --resourceProfileId "$SPARK_RESOURCE_PROFILE_ID"
}

getent passwd "$UID" > /dev/null || name_the_user
case $1 in
    driver) run_driver "${@:2}" ;;
    executor) run_executor ;;
    *) exec "$@" ;;
esac
