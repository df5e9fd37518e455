"""The daemon, with real sockets and processes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
import zmq

from markpaint.service.queue import MAX_JOBS
from markpaint_client import CancelledError, Client, MarkpaintError, connect
from markpaint_client.channel import Channel
from markpaint_client.connection import get_connection_path, is_daemon_running
from markpaint_client.messages import TERMINAL_MESSAGE_TYPES, Message
from tests.daemon_support import MAX_STEPS, call_at_stage, create_request, wait_for_message
from tests.support import ROOT, create_marked_photo, markpaint, wait_until

pytestmark = pytest.mark.usefixtures("mae_weights")


def test_job_reports_progress_and_its_model_stays_loaded():
    client, events = connect(), []
    image, mask = create_marked_photo()
    result = client.protect(image, mask, "#ff0000", method="exact", models="mae", steps=6, progress=events.append)
    assert (result.report["models"], result.image.size) == (["mae"], image.size)
    assert result.report["removers"][0]["pull"] > 0.5
    assert any(event.stage == "protecting" and event.seconds_left and event.device for event in events)
    worker = client.status()["worker"]
    client.inpaint(result.image, mask, models="mae")
    assert client.status()["worker"] == worker
    assert "mae" in worker["models"]


def test_cancel_ends_the_job_and_keeps_the_worker():
    client, cancel = connect(), threading.Event()
    client.run(create_request())
    worker = client.status()["worker"]["pid"]
    with pytest.raises(CancelledError):
        client.run(create_request(MAX_STEPS), call_at_stage("protecting", cancel.set), cancel)
    client.run(create_request())
    assert client.status()["worker"]["pid"] == worker


def test_jobs_are_queued_and_a_disconnect_cancels_only_its_own_job():
    client = Client()
    with ThreadPoolExecutor() as pool:
        with Channel(client.start()) as first:
            first.send(create_request(MAX_STEPS).to_message("first"))
            wait_until(lambda: client.status()["job"])
            stages = []
            second = pool.submit(client.run, create_request(), lambda progress: stages.append(progress.stage))
            with Channel(client.start()) as other_channel:
                other_channel.send(Message("cancel", "first"))
                wait_until(lambda: stages.count("queued") > 1)
            assert not second.done()
        assert second.result().report["steps"] == 1


def test_full_queue_rejects_jobs_and_then_drains():
    client = Client()
    with Channel(client.start()) as channel:
        for index in range(MAX_JOBS + 2):
            channel.send(create_request(MAX_STEPS).to_message(str(index)))
        assert wait_for_message(channel, "error").body["code"] == "queue_full"
    wait_until(lambda: not client.status()["queued"] and not client.status()["job"])


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (Message("dance", "1"), "bad_input"),
        (Message("protect", "1"), "bad_input"),
        (Message("protect", "1", version=99), "other_version"),
    ],
)
def test_invalid_request_gets_an_error(message, code):
    with Channel(Client().start()) as channel:
        channel.send(message)
        assert wait_for_message(channel, *TERMINAL_MESSAGE_TYPES).body["code"] == code


def test_connection_without_the_client_key_is_rejected():
    client = Client()
    connection = client.start()
    public, secret = (key.decode() for key in zmq.curve_keypair())
    with Channel(replace(connection, client_key=public, client_secret=secret)) as channel:  # noqa: SIM117
        with pytest.raises(MarkpaintError, match="daemon"):  # noqa: PT012
            channel.send(Message("shutdown", "1"))
            wait_for_message(channel, *TERMINAL_MESSAGE_TYPES)
    host, port = connection.endpoint.removeprefix("tcp://").split(":")
    assert host == "127.0.0.1"
    with socket.create_connection((host, int(port)), timeout=60) as http_socket, suppress(ConnectionResetError):
        http_socket.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n" + b"x" * 99)
        # Only ZeroMQ's greeting arrives before the connection closes.
        assert len(http_socket.makefile("rb").read()) <= 64
    assert client.status()["pid"] == connection.pid


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_only_this_user_can_read_the_keys(shared_home):
    connection = Client().start()
    assert get_connection_path().stat().st_mode & 0o077 == get_connection_path().parent.stat().st_mode & 0o077 == 0
    assert connection.client_secret not in (shared_home / "run" / "daemon.log").read_text()


def test_six_clients_starting_at_once_share_one_daemon(isolated_home):
    script = "import markpaint_client, sys; print(markpaint_client.Client().start().pid, 'torch' in sys.modules)"
    clients = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(6)]
    assert {client.communicate()[0].strip() for client in clients} == {f"{Client().status()['pid']} False"}
    assert "already running" in markpaint("serve").stderr


def test_daemon_exits_after_the_idle_timeout(isolated_home):
    assert markpaint("serve", "--exit-when-idle", "0.2").returncode == 0
    assert not get_connection_path().exists()
    assert json.loads(markpaint("status", "--json").stdout) == {"running": False, "pid": None, "endpoint": None}


def test_status_and_stop(isolated_home):
    connection = Client().start()
    status = json.loads(markpaint("status", "--json").stdout)
    assert (status["pid"], status["endpoint"]) == (connection.pid, connection.endpoint)
    assert markpaint("stop").returncode == 0
    assert not is_daemon_running()


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_sigint_cancels_the_job_and_writes_no_file(photo_files, tmp_path):
    image, mask = photo_files
    command = ["protect", image, "--mask", mask, "-o", tmp_path / "out.png", "--models=mae", f"--steps={MAX_STEPS}"]
    process = subprocess.Popen(
        [sys.executable, "-m", "markpaint", *command],
        stderr=subprocess.PIPE,
        text=True,
    )
    assert any(line.startswith("protecting") for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("markpaint: Cancelled.\n")
    assert process.returncode == 130
    assert set(tmp_path.iterdir()) == {image, mask}
    wait_until(lambda: not Client().status()["job"])


def test_protocol_page_lists_every_error_code():
    source = "".join(path.read_text() for name in ("daemon", "shared") for path in (ROOT / name).rglob("*.py"))
    codes = set(re.findall(r'MarkpaintError\((?:[^()]|\([^()]*\))*?,\s+"(\w+)",?\s*\)', source))
    documentation = (ROOT / "docs" / "protocol.md").read_text().partition("## Error codes")[2]
    assert "busy" in codes
    assert {code for code in codes if f"`{code}`" not in documentation} == set()
