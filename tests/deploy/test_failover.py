import pytest

from tests.cluster.failover import FailoverCluster
from tests.jobs.reference import digits_curves
from tests.jobs.test_train_classifier import assert_logged, points, submitted
from tests.support import eventually


@pytest.mark.timeout(600)
def test_a_failover_during_training_loses_nothing(tmp_path):
    output, copy = tmp_path / "output.txt", tmp_path / "copy"
    with FailoverCluster(tmp_path / "hdfs") as hdfs:
        # Nobody has HADOOP_CONF_DIR, and a Python worker cannot see Spark's settings.
        conf = {f"spark.hadoop.{key}": value for key, value in hdfs.client_settings.items()}
        args = ["--log-dir", f"{hdfs.uri}/logs", "--on-error", "raise", "--epochs", "3"]
        with submitted("local-cluster[2,1,1024]", output, *args, conf=conf) as job:
            eventually(lambda: "Epoch 1/3" in output.read_text() or job.poll() is not None, 300)
            assert "Epoch 3/3" not in output.read_text()
            hdfs.fail_over()
            assert job.wait() == 0, output.read_text()
        assert hdfs.open_files() == []
        hdfs.download("/logs/classifier", copy)
    assert_logged(points(copy), digits_curves(epochs=3, batch_size=128))
