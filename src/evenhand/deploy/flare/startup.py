"""Makes FLARE's part of each kit: certificates in `startup/`, hardened settings in `local/`."""

import json
import logging
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from nvflare.lighter.constants import CtxKey, PropKey
from nvflare.lighter.entity import Participant, Project
from nvflare.lighter.impl.cert import MAX_CN_LENGTH, CertBuilder
from nvflare.lighter.impl.static_file import StaticFileBuilder
from nvflare.lighter.impl.workspace import WorkspaceBuilder
from nvflare.lighter.provisioner import Provisioner
from nvflare.lighter.utils import serialize_cert, serialize_pri_key

from evenhand.deploy.flare import COMMAND, OPERATOR, ORGANISATION
from evenhand.deploy.kits.kit import MAX_DEPLOYED_SITES, Kit

# Long, since a new root means new kits for everyone. Other certificates are renewed under it.
_ROOT_DAYS = 3650
_ROOT_CERTIFICATE = "rootCA.pem"
_ROOT_KEY = "rootCA.key"
# No job may run, so the list names one class that no job can be built from.
_ALLOWED_CLASSES = ["evenhand.deploy.flare.server.OperatorCommands"]
_NO_RIGHTS = dict.fromkeys(
    ["submit_job", "clone_job", "manage_job", "download_job", "byoc", "shell_commands", "operate"],
    "none",
)
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {
        "file": {
            "class": "logging.handlers.RotatingFileHandler",
            "formatter": "plain",
            "filename": "log.txt",
            "maxBytes": 20_000_000,
            "backupCount": 5,
        }
    },
    "root": {"level": "INFO", "handlers": ["file"]},
}


def issue(authority: Kit, kits: Sequence[Kit], *, with_settings: bool) -> None:
    """Writes new certificates into each kit, under the authority's root, made at first use."""
    with tempfile.TemporaryDirectory(dir=authority.folder) as scratch:
        built = _provision(authority, [kit for kit in kits if kit.role == "site"], scratch)
        for kit in kits:
            source = built / _certificate_name(kit)
            # FLARE's scripts would start it without Evenhand's guards.
            scripts = shutil.ignore_patterns("*.sh", "readme.txt", "*.ipynb")
            shutil.copytree(
                source / "startup", kit.folder / "startup", ignore=scripts, dirs_exist_ok=True
            )
            if with_settings:
                _harden(source / "local", kit.folder / "local", kit)


def _certificate_name(kit: Kit) -> str:
    if kit.role == "coordinator":
        return _coordinator_name(kit.host)
    return OPERATOR if kit.role == "operator" else kit.address


def _coordinator_name(host: str) -> str:
    """The name in its certificate, which has room for 64 characters."""
    return host if len(host) <= MAX_CN_LENGTH else "coordinator.evenhand.invalid"


def _provision(authority: Kit, sites: list[Kit], scratch: str) -> Path:
    """Runs FLARE's provisioner. Returns the folder in which it made one for each participant."""
    certificate = authority.folder / _ROOT_CERTIFICATE
    key = authority.folder / _ROOT_KEY
    has_root = key.exists()
    address = {PropKey.DEFAULT_HOST: authority.host, PropKey.FED_LEARN_PORT: authority.port}
    project = Project(
        "evenhand",
        description="",
        participants=[
            Participant("server", _coordinator_name(authority.host), ORGANISATION, address),
            Participant("admin", OPERATOR, ORGANISATION, {"role": "project_admin"}),
            *(Participant("client", site.address, ORGANISATION) for site in sites),
        ],
        serialized_root_cert=certificate.read_bytes() if has_root else None,
        root_private_key=load_pem_private_key(key.read_bytes(), None) if has_root else None,
    )
    builders = [WorkspaceBuilder(), StaticFileBuilder("config"), CertBuilder(_ROOT_DAYS)]
    context = Provisioner(scratch, builders).provision(project, logger=logging.getLogger(__name__))
    if context.get(CtxKey.BUILD_ERROR):
        raise OSError(f"{authority.folder}: FLARE could not issue certificates.")
    if not has_root:
        certificate.write_bytes(serialize_cert(context[CtxKey.ROOT_CERT]))
        key.touch(mode=0o600)
        key.write_bytes(serialize_pri_key(context[CtxKey.ROOT_PRI_KEY]))
    return Path(context[CtxKey.CURRENT_PROD_DIR])


def _harden(defaults: Path, local: Path, kit: Kit) -> None:
    """Writes FLARE's default settings into `local`, less everything that runs a job."""
    resources = json.loads((defaults / "resources.json.default").read_text())
    files: dict[str, object] = {"resources.json": resources}
    if kit.role != "operator":
        # Gone with the components: the job launcher, the job store and the streaming of logs.
        resources |= {"class_allow_list": _ALLOWED_CLASSES, "components": []}
        rights = {"project_admin": _NO_RIGHTS | {COMMAND: "any"}}
        files["authorization.json"] = {"format_version": "1.0", "permissions": rights}
        files["log_config.json"] = _LOGGING
    if kit.role == "site":
        resources["allow_log_streaming"] = False
        # A login sent while the coordinator restarts is lost, and would be awaited for 30 s.
        resources["client"] |= {"maint_msg_timeout": 5.0, "client_register_interval": 0.5}
    if kit.role == "coordinator":
        resources["servers"][0]["max_num_clients"] = MAX_DEPLOYED_SITES
        del resources["snapshot_persistor"]
    local.mkdir()
    for name, content in files.items():
        (local / name).write_text(json.dumps(content, indent=2))
