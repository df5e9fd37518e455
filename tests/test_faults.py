"""Each fault ends in a result or a clear error, leaves no orphan process, and the next job succeeds."""

import os
import resource
import subprocess
import sys

import psutil
import pytest

from markpaint_client import Client, MarkpaintError, connect
from markpaint_client.channel import Channel
from markpaint_client.connection import Connection
from tests.daemon_support import MAX_STEPS, call_at_stage, create_request, has_exited, wait_for_message
from tests.support import create_marked_photo, markpaint, wait_until

pytestmark = pytest.mark.usefixtures("mae_weights")
STAGES = ("loading", "protecting", "checking")
MARKPAINT = (sys.executable, "-m", "markpaint")
FAST_OPTIONS = ("--models=mae", "--method=exact", "--steps=1")


def create_request_for_stage(stage):
    """The robust method's check is long enough to be interrupted."""
    return create_request(1 if stage == "checking" else MAX_STEPS, "robust")


def test_worker_killed_at_any_stage_fails_one_job():
    client = connect()

    def kill():
        psutil.Process(wait_until(lambda: client.status()["worker"])["pid"]).kill()

    for stage in reversed(STAGES):
        with pytest.raises(MarkpaintError, match="worker died") as caught:
            client.run(create_request_for_stage(stage), call_at_stage(stage, kill))
        assert caught.value.code == "worker_died"
    assert client.run(create_request()).report["steps"] == 1


@pytest.mark.parametrize("stage", STAGES)
def test_worker_exits_with_a_killed_daemon_and_the_daemon_restarts(isolated_home, stage):
    client, statuses = connect(), []

    def kill():
        statuses.append(client.status())
        psutil.Process(statuses[0]["pid"]).kill()

    with pytest.raises(MarkpaintError, match="daemon stopped"):
        client.run(create_request_for_stage(stage), call_at_stage(stage, kill))
    wait_until(lambda: has_exited(statuses[0]["worker"]["pid"]))
    assert Connection.read().pid == statuses[0]["pid"]
    assert client.start().pid != statuses[0]["pid"]


@pytest.mark.parametrize("stage", STAGES[1:])
def test_killed_client_cancels_its_job_and_writes_no_file(photo_files, tmp_path, stage):
    image, mask = photo_files
    original_data, steps = image.read_bytes(), create_request_for_stage(stage).options.steps
    command = ["protect", image, "--mask", mask, "-o", tmp_path / "out.png", "--models=mae", f"--steps={steps}"]
    with subprocess.Popen([*MARKPAINT, *command], stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith(stage) for line in process.stderr)
        process.kill()
    assert Client().run(create_request()).report["steps"] == 1
    assert (set(tmp_path.iterdir()), image.read_bytes()) == ({image, mask}, original_data)


def test_client_that_stops_reading_blocks_no_other():
    client = Client()
    with Channel(client.start()) as unread_channel:
        unread_channel.send(create_request().to_message("unread"))
        assert client.run(create_request()).report["steps"] == 1
        assert wait_for_message(unread_channel, "result").id == "unread"


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's memory")
def test_running_out_of_memory_fails_one_job():
    client = connect()
    client.run(create_request())
    worker = psutil.Process(client.status()["worker"]["pid"])
    worker.rlimit(psutil.RLIMIT_AS, (worker.memory_info().vms + 150_000_000,) * 2)
    with pytest.raises(MarkpaintError, match="memory"):
        client.protect(
            create_marked_photo((4000, 3000))[0], create_marked_photo((4000, 3000), height=700)[1], models="mae"
        )
    assert client.run(create_request()).report["steps"] == 1


def test_full_disk_preserves_the_previous_output(photo_files, tmp_path):
    connect()
    image, mask = photo_files
    (output_path := tmp_path / "out.png").write_bytes(b"earlier")
    process = markpaint(
        *("protect", image, "--mask", mask, "-o", output_path, "--force", *FAST_OPTIONS),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert (process.returncode, output_path.read_bytes(), set(tmp_path.iterdir())) == (
        1,
        b"earlier",
        {image, mask, output_path},
    )
    assert "Traceback" not in process.stderr


def test_non_ascii_home_directory_works_in_the_c_locale(isolated_home, photo_files, tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    output_path = tmp_path / "épreuve 1.png"
    process = markpaint(
        "protect", photo_files[0], "--mask", photo_files[1], "-o", output_path, *FAST_OPTIONS, env=ascii_only
    )
    assert "Verdict" in process.stdout, process.stderr
    assert output_path.exists()


def test_daemon_of_another_release_is_reported_and_can_be_stopped(isolated_home):
    script = "import markpaint.service.daemon as daemon; daemon.__version__ = '0.0.1'; daemon.serve()"
    with subprocess.Popen([sys.executable, "-c", script]) as old_daemon:
        wait_until(Client().status)
        with pytest.raises(MarkpaintError, match=r"0\.0\.1.*markpaint stop"):
            connect()
        assert markpaint("stop").returncode == 0
    assert Client().start().pid != old_daemon.pid
