"""The `serve` command and its token."""

import socket
import stat

import httpx2
import pytest

from onlyif import InputError, Settings, customer_token
from onlyif.web.server import listen
from onlyif.web.tokens import operator_token


def test_the_first_start_prints_a_link_that_works_with_no_other_worker(project, onlyif_env):
    serving = project.spawn("starter.py", "serve", "--port", "0")
    link = next(line.split()[1] for line in serving.stdout if line.startswith("Console:"))
    url, token = link.split("#token=")
    assert url.startswith("http://127.0.0.1:")
    assert stat.S_IMODE((onlyif_env / "token").stat().st_mode) == 0o600
    assert operator_token(Settings.load(), make=True) == token

    own = customer_token("returns", "ann@example.com", trusted={"customer": "c1"})
    headers = {"Authorization": f"Bearer {own}"}
    with httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as customer:
        assert "return window" in customer.post("api/chat/messages", json={"text": "4521"}).json()["text"]
        with pytest.raises(httpx2.ReadTimeout):
            customer.get("api/chat/messages?after=1&wait=25", timeout=0.2)

    serving.terminate()
    log = serving.communicate(timeout=60)[1]
    assert serving.returncode == 0
    assert "POST /api/chat/messages 200" in log and "Traceback" not in log


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(InputError, match=r"in use.*--port"):
        listen("127.0.0.1", other.getsockname()[1])


def test_a_guessable_or_missing_token_is_refused(onlyif_home):
    with pytest.raises(InputError, match="at least 16"):
        operator_token(Settings(token="secret"))
    with pytest.raises(InputError, match="Set ONLYIF_TOKEN"):
        customer_token("returns", "c")
    assert not onlyif_home.exists()


def test_a_token_file_saved_by_an_editor_gives_the_same_token(onlyif_home):
    onlyif_home.mkdir()
    (onlyif_home / "token").write_bytes(b"\xef\xbb\xbfa-token-of-my-own-making \r\n")
    assert operator_token(Settings.load()) == "a-token-of-my-own-making"
