"""The Ray engine, on a real cluster of two nodes on loopback."""

import ipaddress
import os
import platform
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
from outputs import assert_same_folder

import solomix
from solomix import SolomixError
from solomix.corpus.batches import check_node_sees
from solomix.engine.choose import open_engine
from solomix.mixing.writer import _check_shared

ray = pytest.importorskip("ray")
from ray.cluster_utils import Cluster  # noqa: E402

from solomix.engine.ray_cluster import private_nodes  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::ray.util.annotations.RayDeprecationWarning")


@pytest.fixture(scope="module")
def cluster():
    with private_nodes():
        nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 1}, shutdown_at_exit=False)
        try:
            nodes.add_node(num_cpus=1)
            yield nodes
        finally:
            nodes.shutdown()


def test_a_cluster_gives_the_local_engines_run(cluster, corpus, unbroken_run, tmp_path):
    run = solomix.curate(corpus, tmp_path, ray_address=cluster.address)
    assert run.newly_scored == 483 and not ray.is_initialized()
    assert_same_folder(tmp_path, unbroken_run)


class TestInAProgramsOwnSession:
    @pytest.fixture(scope="class")
    @staticmethod
    def engine(cluster):
        ray.init(cluster.address, log_to_driver=False)
        try:
            with open_engine("ray", None, None) as engine:
                yield engine
        finally:
            ray.shutdown()

    def test_the_mixtures_are_the_local_engines(self, engine, corpus, unbroken_set, tmp_path, monkeypatch):
        monkeypatch.setenv("SOLOMIX_CACHE", str(tmp_path / "cache"))  # so that Ray also builds the bank
        solomix.mix(corpus, tmp_path / "set", 600, seconds=0.25, engine="ray")
        assert ray.is_initialized()
        assert_same_folder(tmp_path / "set", unbroken_set)

    def test_a_missing_file_or_gpu_is_named(self, engine, corpus, tmp_path):
        for path in (corpus / "nowhere.wav", corpus / "street" / "text.wav"):
            batch = [("12345|stamp", str(path), None, None)]
            with pytest.raises(SolomixError, match=f"On the Ray node .*{path.name} is missing or different"):
                list(engine.map(len, [batch], "Counting", check_node=check_node_sees))
        with pytest.raises(SolomixError, match="no GPU"):
            solomix.curate(corpus, tmp_path, engine="ray", device="cuda")

    def test_both_nodes_work_and_a_killed_workers_batch_is_done_again(self, engine, tmp_path):
        def work(batch):
            (tmp_path / ray.get_runtime_context().get_node_id()).touch()
            for _ in range(600):  # wait for the other node
                if len(list(tmp_path.glob("[!.]*"))) < 2:
                    time.sleep(0.1)
            if batch == [3] and not (tmp_path / ".killed").exists():
                (tmp_path / ".killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return batch[0] ** 2

        squares = engine.map(work, [[number] for number in range(6)], "Squaring", check_node=len)
        assert sorted(squares) == [0, 1, 4, 9, 16, 25]
        assert len(list(tmp_path.iterdir())) == 3

    def test_an_item_that_kills_every_worker_is_named(self, engine, monkeypatch):
        def die_at_two(batch):
            if 2 in batch:
                os.kill(os.getpid(), signal.SIGKILL)

        monkeypatch.setattr("solomix.engine.ray_tasks.MAX_RETRIES", 0)
        with pytest.raises(SolomixError, match=r"^2 kills every worker"):
            list(engine.map(die_at_two, [[0], [1, 2]], "Dying", check_node=len))


def test_a_cluster_of_another_python_is_refused_with_both_versions(cluster, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("ray._private.utils.compute_version_info", lambda: (ray.__version__, "3.0.1"))
    with pytest.raises(SolomixError, match=rf"{platform.python_version()}.*3\.0\.1.*the cluster's versions"):
        solomix.curate(corpus, tmp_path, ray_address=cluster.address)


def test_a_node_must_share_the_output_and_the_bank(tmp_path):
    with pytest.raises(SolomixError, match="Put --out on a disk"):
        _check_shared([0], tmp_path / "mark", tmp_path)
    with pytest.raises(SolomixError, match="Set SOLOMIX_CACHE"):
        _check_shared([0], tmp_path, tmp_path / "bank")


def test_a_wrong_address_or_engine_is_refused(corpus, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for options, message in [
            ({"ray_address": f"127.0.0.1:{unused.getsockname()[1]}"}, "cannot be joined"),
            ({"ray_address": "ray://127.0.0.1:10001"}, "cannot use the address"),
            ({"engine": "spark"}, "no engine 'spark'"),
            ({"engine": "ray", "device": "cuda:1"}, "give --device cuda"),
        ]:
            with pytest.raises(SolomixError, match=message):
                solomix.curate(corpus, tmp_path, **options)


def test_a_local_ray_stays_on_loopback_and_ends_with_the_command(corpus, unbroken_run, tmp_path):
    command = [sys.executable, "-m", "solomix", "curate", corpus, "--out", tmp_path, "--engine", "ray"]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while process.poll() is None and not list(tmp_path.glob(".scores-parts/*")):
        time.sleep(0.02)
    children, hosts = process.children(recursive=True), set()
    for each in (process, *children):
        try:
            assert not any(part.endswith("dashboard.py") for part in each.cmdline())
            hosts |= {port.laddr.ip for port in each.net_connections() if port.status == psutil.CONN_LISTEN}
        except psutil.NoSuchProcess:
            continue
    assert hosts and all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
    errors = process.communicate()[1]
    assert process.returncode == 0 and "Traceback" not in errors, errors
    assert_same_folder(tmp_path, unbroken_run)
    alive = psutil.wait_procs(children, 30)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
