"""Real processes: the daemon and the local workers on ViT-MAE, and a Dask cluster, each with a process killed."""

import json
import multiprocessing
import os
import shutil
import signal
import socket
import threading

import psutil
import pytest
import torch

from markpaint.batch import pool, worker
from markpaint_client import Client, Progress
from markpaint_client.home import get_log_path
from tests.daemon_support import has_exited
from tests.support import wait_until

pytestmark = pytest.mark.usefixtures("mae_weights")


@pytest.fixture
def batch(batch):
    """Six photos."""
    for index in range(3):
        shutil.copy(batch.input_directory / "a.jpg", batch.input_directory / f"copy {index}.jpg")
    return batch


def wait_for_summary(process):
    output, errors = process.communicate()
    assert "Traceback" not in errors
    assert process.returncode in (0, 3), errors
    return json.loads(output)


def wait_for_next_output(batch, process, output_count):
    wait_until(lambda: len(batch.list_finished_names()) > output_count or process.poll() is not None)
    assert process.poll() is None, process.communicate()


def test_daemon_backend_resumes_after_sigint_and_sigkill(batch):
    finished_mtimes = {}
    for signal_number, code in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        process = batch.start_process()
        wait_for_next_output(batch, process, len(finished_mtimes))
        process.send_signal(signal_number)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == code
        finished_mtimes = {
            name: batch.get_output_mtimes()[name] for name in batch.list_finished_names()
        } | finished_mtimes
    assert Client().status()["worker"]["models"] == ["mae"]
    assert wait_for_summary(batch.start_process())["kept"] == len(finished_mtimes) < 6
    assert finished_mtimes.items() <= batch.get_output_mtimes().items()
    batch.assert_complete()


def test_missing_model_is_reported_once(batch):
    summary = batch.run("--models", "lama")
    assert (summary["code"], summary["error"], batch.output_directory.exists()) == (1, "no_model", False)


def test_each_gpu_gets_a_worker(monkeypatch):
    def list_gpu_ids(device="auto", workers=None):
        return [
            environment.get("CUDA_VISIBLE_DEVICES") for environment in pool.create_worker_environments(device, workers)
        ]

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(pool, "_count_gpus", lambda: 3)
    assert (list_gpu_ids(), list_gpu_ids("cuda", 4), list_gpu_ids("cpu"), list_gpu_ids("cpu", 2)) == (
        [*"012"],
        [*"0120"],
        [],
        [None, None],
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, GPU-8f6b,2")
    assert list_gpu_ids() == ["5", "GPU-8f6b", "2"]


def test_gpu_count_matches_torch(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    assert pool._count_gpus() == torch.cuda.device_count()


def test_pool_uses_both_gpus_and_replaces_a_killed_worker(batch, isolated_home, monkeypatch):
    """The GPUs are simulated: each worker finds no device, and falls back to the CPU."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(pool, "_count_gpus", lambda: 2)
    exchange_messages, gpu_ids = pool.PoolBackend._exchange_messages, []

    def kill_first_job(backend, index, request, _):
        def kill_worker_once(_):
            if not gpu_ids:
                gpu_ids.append("killed")
                os.kill(backend._workers[index].pid, signal.SIGKILL)

        message = exchange_messages(backend, index, request, kill_worker_once)
        gpu_ids.append(backend._environments[index]["CUDA_VISIBLE_DEVICES"])
        return message

    monkeypatch.setattr(pool.PoolBackend, "_exchange_messages", kill_first_job)
    assert batch.run()["made"] == 6
    batch.assert_complete()
    assert set(gpu_ids) == {"killed", "0", "1"}
    assert get_log_path().read_text().count("CUDA_VISIBLE_DEVICES") == 3
    assert (multiprocessing.active_children(), Client().status()) == ([], None)


def test_workers_do_not_outlive_a_killed_batch(batch, isolated_home):
    process = batch.start_process("--workers", 1)
    wait_until(lambda: get_log_path().exists() and "starts with" in get_log_path().read_text())
    children = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    assert children
    wait_until(lambda: all(has_exited(child.pid) for child in children))


def test_jobs_in_one_process_never_overlap(monkeypatch):
    """CUDA graph capture fails if another thread uses CUDA, for example to evaluate the previous image."""
    events, second_started = [], threading.Event()

    def execute_job(request, model_cache, on_progress):
        events.append(f"{request} starts")
        if request == "first":
            second_thread.start()
            on_progress(Progress("checking"))
            second_started.wait(0.2)
        second_started.set()
        events.append(f"{request} ends")

    monkeypatch.setattr(worker, "execute_job", execute_job)
    second_thread = threading.Thread(target=worker.protect_in_process, args=["second"])
    worker.protect_in_process("first")
    second_thread.join()
    assert events == ["first starts", "first ends", "second starts", "second ends"]


def test_dask_cluster_survives_a_killed_worker(batch, tmp_path, monkeypatch):
    monkeypatch.setenv("KILLED_FILE", str(tmp_path / "killed"))
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=None,
        local_directory=tmp_path,
        preload=["tests.batch.dask_worker"],
    ) as cluster:
        summary = wait_for_summary(batch.start_process("--scheduler", cluster.scheduler_address))
    assert (tmp_path / "killed").exists()
    assert (summary["made"], summary["failed"]) == (6, [])
    batch.assert_complete()
    # The backend is not part of the settings hash.
    assert batch.run()["kept"] == 6


def test_sigint_while_the_cluster_has_no_worker(batch):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        process = batch.start_process("--scheduler", cluster.scheduler_address)
        assert "no worker yet" in process.stderr.readline()
        wait_until(lambda: cluster.scheduler.tasks)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("markpaint: Cancelled.\n", 130)


def test_unreachable_scheduler_is_an_input_error(batch, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("markpaint.batch.cluster"), "_CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        summary = batch.run("--scheduler", "tcp://{}:{}".format(*unused.getsockname()))
    assert (summary["code"], "No Dask scheduler" in summary["message"]) == (2, True)


@pytest.mark.parametrize("address", ["nonsense://x", "tcp://127.0.0.1:99999", "tcp://127.0.0.1:port"])
def test_malformed_scheduler_address_is_an_input_error(batch, address):
    pytest.importorskip("distributed")
    summary = batch.run("--scheduler", address)
    assert (summary["code"], "must be like" in summary["message"]) == (2, True)
