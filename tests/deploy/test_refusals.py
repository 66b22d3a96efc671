"""Sites run installed code only, and only for their own federation."""

import json
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from nvflare.fuel.f3.drivers.net_utils import get_ssl_context
from nvflare.fuel.f3.message import Message
from nvflare.fuel.flare_api.api_spec import InternalError
from nvflare.private.defs import RequestHeader, SysCommandTopic, TrainingTopic

from evenhand.config import load_federation
from evenhand.deploy.flare import CHANNEL, OPERATOR, TOPIC
from evenhand.deploy.flare.login import Login
from evenhand.deploy.kits.provisioning import provision
from evenhand.deploy.loopback.cluster import LOOPBACK, Cluster
from evenhand.deploy.wire import Hello
from evenhand.protocol.messages import encode
from tests.deploy.harness import PATIENCE, federation_file, until
from tests.support import cli_process, refusal


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    return load_federation(federation_file(tmp_path_factory.mktemp("data"), names=["east"]))


@pytest.fixture(scope="module")
def cluster(federation, tmp_path_factory):
    """A real site, under a coordinator that passes on FLARE's requests."""
    with Cluster(federation, tmp_path_factory.mktemp("own") / "kits") as cluster:
        script = Path(__file__).with_name("stock_coordinator.py")
        command = [sys.executable, script, cluster.coordinator.folder]
        cluster.processes[cluster.coordinator] = subprocess.Popen(command)
        cluster.start(cluster.sites["east"])
        until(cluster.operator.reaches_coordinator)
        yield cluster


@pytest.fixture(scope="module")
def login(cluster):
    def logged_in():
        try:
            return Login(cluster.operator)
        except ConnectionError:
            return None

    with closing(until(logged_in)) as login:
        until(lambda: login.order({"site": "east"})["answers"])
        yield login


@pytest.fixture(scope="module")
def strangers(federation, cluster, tmp_path_factory):
    """Another federation's kits, made for the same address."""
    folder = tmp_path_factory.mktemp("other") / "kits"
    return provision(federation, folder, LOOPBACK, cluster.coordinator.port)


def logged(kit, line):
    return (kit.folder / "log.txt").read_text().count(line)


def assert_site_refuses(cluster, login, order):
    site = cluster.sites["east"]
    lines = "Refused the request 'admin/admin'", "Refused the stream 'admin/admin'"
    before = {line: logged(site, line) for line in lines}
    login.order(order)
    until(lambda: all(logged(site, line) > count for line, count in before.items()))


def write_job(folder, executor, code=None):
    config = folder / "app" / "config"
    config.mkdir(parents=True)
    (folder / "meta.json").write_text(json.dumps({"name": "job", "deploy_map": {"app": ["@ALL"]}}))
    client = {"format_version": 2, "executors": [{"tasks": ["*"], "executor": {"path": executor}}]}
    (config / "config_fed_client.json").write_text(json.dumps(client))
    (config / "config_fed_server.json").write_text('{"format_version": 2, "workflows": []}')
    if code:
        (folder / "app" / "custom").mkdir()
        (folder / "app" / "custom" / "mine.py").write_text(code)
    return folder


@pytest.mark.parametrize(
    ("executor", "code"),
    [("mine.Mine", "class Mine: ..."), ("nvflare.app_common.np.np_trainer.NPTrainer", None)],
    ids=["custom code", "an unlisted class"],
)
def test_a_job_is_refused_by_the_coordinator_and_by_the_site(
    executor, code, cluster, login, tmp_path
):
    job = write_job(tmp_path / "job", executor, code)
    with pytest.raises(InternalError, match=r"(?i)submit_job.*not found|unknown command"):
        login._session.submit_job(str(job))

    app = shutil.make_archive(tmp_path / "app", "zip", job / "app")
    headers = {RequestHeader.JOB_ID: "job", RequestHeader.JOB_META: {"name": "job"}}
    for topic in (TrainingTopic.DEPLOY, TrainingTopic.START_JOB):
        order = {"site": "east", "topic": topic, "file": app, "headers": headers}
        assert_site_refuses(cluster, login, order)
    assert not list(cluster.operator.folder.parent.rglob("config_fed_client.json"))


def test_a_shell_command_is_refused_by_the_coordinator_and_by_the_site(cluster, login):
    with pytest.raises(InternalError, match=r"(?i)cat.*not found|unknown command"):
        login._session.cat_target("site-east", file="kit.json")

    order = {"site": "east", "topic": SysCommandTopic.SHELL, "text": "cat kit.json"}
    assert_site_refuses(cluster, login, order)
    until(lambda: login.order({"site": "east"})["answers"])


def test_a_site_whose_login_is_lost_tries_again(cluster, login):
    assert logged(cluster.sites["east"], "Could not log in")
    assert logged(cluster.sites["east"], "Successfully registered") == 1


def test_the_coordinator_passes_on_no_message_between_participants(cluster, login):
    login._session.api.cell.core_cell.send_request(
        CHANNEL, TOPIC, "site-east", Message(payload=encode(Hello())), timeout=0.5
    )
    until(lambda: logged(cluster.coordinator, "Refused to pass a message on to 'site-east'"))


@pytest.mark.parametrize(
    ("name", "error"), [(OPERATOR, "client_registration"), ("site-east", "(?i)not authorized")]
)
def test_a_site_s_certificate_gives_no_orders(name, error, cluster, login, tmp_path, monkeypatch):
    kit = replace(cluster.operator, folder=shutil.copytree(cluster.operator.folder, tmp_path / "k"))
    for file in ("startup/client.crt", "startup/client.key"):
        shutil.copy(cluster.sites["east"].folder / file, kit.folder / file)
    monkeypatch.setattr("evenhand.deploy.flare.login._certified_name", lambda kit: name)
    with pytest.raises(ConnectionError, match=error), closing(Login(kit)) as site:
        site.order({"site": "east"})


def test_a_site_or_an_operator_refuses_another_federation_s_coordinator(strangers):
    _, operator, site = strangers
    assert "from another federation" in refusal("deploy", "status", operator.folder)
    started = cli_process("deploy", "site", site.folder, timeout=PATIENCE)
    assert started.returncode == 2 and "from another federation" in started.stderr


@pytest.mark.parametrize("is_server", [False, True])
def test_the_machine_s_own_roots_vouch_for_nobody(is_server, cluster, strangers, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(strangers[0].folder / "startup" / "rootCA.pem"))
    own = cluster.sites["east"].folder / "startup"
    files = {"ca_cert": "rootCA.pem", "client_cert": "client.crt", "client_key": "client.key"}
    settings = {key: str(own / name) for key, name in files.items()}

    context = get_ssl_context(settings | {"scheme": "https"}, is_server)
    root = ssl.PEM_cert_to_DER_cert((own / "rootCA.pem").read_text())
    assert context.get_ca_certs(binary_form=True) == [root]
    assert context.verify_mode == ssl.CERT_REQUIRED


def test_the_coordinator_refuses_another_federation_s_certificate_and_none(cluster, strangers):
    def answer(kit):
        own = cluster.sites["east"]
        context = ssl.create_default_context(cafile=own.folder / "startup" / "rootCA.pem")
        context.check_hostname = False
        if kit:
            context.load_cert_chain(*(kit.folder / f"startup/client.{x}" for x in ("crt", "key")))
        with context.wrap_socket(socket.create_connection((own.host, own.port))) as connection:
            try:
                connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
                return connection.recv(4)
            except OSError:
                return b""

    assert answer(cluster.sites["east"]) == b"HTTP"
    assert answer(strangers[-1]) == answer(None) == b""


def test_the_coordinator_listens_on_one_port_and_a_site_on_none(cluster, login):
    def listening(kit):
        sockets = psutil.Process(cluster.processes[kit].pid).net_connections()
        return [tuple(one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN]

    assert listening(cluster.coordinator) == [(LOOPBACK, cluster.coordinator.port)]
    assert listening(cluster.sites["east"]) == []


def test_a_port_that_is_taken_is_an_error(strangers):
    started = cli_process("deploy", "coordinator", strangers[0].folder, timeout=PATIENCE)
    assert started.returncode == 2 and "Cannot listen on port" in started.stderr
