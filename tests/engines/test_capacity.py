"""How many replicas and threads a cluster gets, and how much memory it has for them."""

import pytest

from faults import FaultyCluster
from wordkiln import InputError
from wordkiln.config.sections import TrainSettings
from wordkiln.engines.base import Capacity
from wordkiln.engines.spark.capacity import Cluster

DYNAMIC = {"dynamicAllocation.enabled": "true", "executor.cores": "4"}


def capacity(properties, master="yarn", **train):
    cluster = Cluster({f"spark.{k}": v for k, v in ({"master": master} | properties).items()})
    return cluster.capacity(cluster.executor_cores, lambda: 12, TrainSettings(**train))


def test_replicas_share_the_cores():
    laptop, four_executors = Capacity(16, 16, local=True), Capacity(32, 8, local=False)
    assert (laptop.replicas, [laptop.threads(count) for count in (1, 2, 64)]) == (1, [16, 8, 1])
    assert (four_executors.replicas, four_executors.threads(2)) == (4, 8)


@pytest.mark.parametrize(
    ("properties", "replicas"),
    [
        ({"executor.cores": "4"}, 3),  # those that have registered
        ({"executor.cores": "4", "executor.instances": "5"}, 5),
        ({"executor.cores": "4", "executor.instances": "5", "cores.max": "8"}, 5),
        ({"master": "spark://host", "executor.cores": "4", "cores.max": "8"}, 2),
        ({"master": "spark://host", "executor.cores": "4", "executor.instances": "5"}, 3),
        (DYNAMIC | {"dynamicAllocation.maxExecutors": "6", "executor.instances": "2"}, 6),
    ],
)
def test_a_cluster_of_known_size_has_one_replica_for_each_executor(properties, replicas):
    found = capacity(properties)
    assert (found.replicas, found.threads(found.replicas)) == (replicas, 4)


@pytest.mark.parametrize(
    "most",
    [{}, {"dynamicAllocation.maxExecutors": "10000"}, {"master": "spark://a", "cores.max": "9999"}],
)
def test_a_platforms_maximum_is_not_taken_as_the_size(most):
    with pytest.raises(InputError, match=r"cluster autoscales; set train\.replicas"):
        _ = capacity(DYNAMIC | most).replicas
    given = capacity(DYNAMIC | most, replicas=3)
    assert (given.cores, given.threads(3)) == (12, 4)


def test_a_server_that_hides_its_properties_needs_the_threads_too():
    with pytest.raises(InputError, match=r"train\.threads"):
        capacity({}, master="", replicas=3).threads(3)
    assert capacity({}, master="", replicas=3, threads=2).cores == 6


@pytest.mark.parametrize(
    ("master", "properties", "megabytes"),
    [
        ("yarn", {}, 384),
        ("yarn", {"executor.memory": "10g"}, 1024),
        ("yarn", {"executor.memoryOverhead": "2g"}, 2048),
        ("yarn", {"executor.pyspark.memory": "6g", "executor.cores": "3"}, 2048),
        ("k8s://host", {"executor.memory": "10g"}, 1024),  # client mode
        ("k8s://host", {"executor.memory": "10g", "kubernetes.memoryOverheadFactor": "0.4"}, 4096),
    ],
)
def test_pythons_memory_follows_sparks_rules(master, properties, megabytes):
    assert capacity(properties, master).python_memory.allowed == megabytes << 20


@pytest.mark.parametrize(
    ("master", "properties", "megabytes"),
    [
        ("k8s://host", {}, 4096 - 4 * 190 - 3 * 100),
        ("yarn", {}, 4096 - 4 * 340 - 3 * 100),
        ("yarn", {"task.cpus": "2"}, 4096 - 2 * 340 - 100),
        ("yarn", {"executor.pyspark.memory": "4g"}, 1024 - 340),
    ],
)
def test_a_task_gets_what_the_workers_and_their_vocabularies_leave(master, properties, megabytes):
    properties = {"executor.memoryOverhead": "4g", "executor.cores": "4"} | properties
    memory = capacity(properties, master).python_memory
    assert memory.for_data(vocabulary=100 << 20) == megabytes << 20


def test_an_overhead_that_the_idle_workers_exceed_gets_a_warning(caplog):
    capacity({"executor.cores": "4"}, "yarn")
    assert "allows 384 MB, and Python's idle workers alone take 1360 MB" in caplog.text


def test_an_unknown_size_stops_only_a_trained_model_and_before_any_work(run, cluster, output):
    class Autoscaling(FaultyCluster):
        capacity = capacity(DYNAMIC | {"executor.memoryOverhead": "8g"})

    with pytest.raises(InputError, match=r"set train\.replicas"):
        run("export", on=Autoscaling(cluster))
    assert not (output / "stages").exists()
    for values in ({"train.replicas": 2}, {"model.kind": "svd"}):
        assert run("export", values, on=Autoscaling(cluster)).manifest.counts["words"] == 80
