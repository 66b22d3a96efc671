"""Makes FLARE's part of each kit: addresses in `startup/`, hardened settings in `local/`."""

import json
import logging
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nvflare.lighter.constants import CtxKey, PropKey
from nvflare.lighter.entity import Participant, Project
from nvflare.lighter.impl.static_file import StaticFileBuilder
from nvflare.lighter.impl.workspace import WorkspaceBuilder
from nvflare.lighter.provisioner import Provisioner

from evenhand.deploy.flare import COMMAND, OPERATOR, ORGANISATION
from evenhand.deploy.flare.certificates import OPERATOR_ROLE, usual_name
from evenhand.deploy.kits.authority import kit_beside
from evenhand.deploy.kits.kit import MAX_DEPLOYED_SITES, Kit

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


def lay_out(authority: Kit, kits: Sequence[Kit], *, with_settings: bool) -> None:
    """Writes all of FLARE's files into each kit, but for its own key and certificate."""
    with tempfile.TemporaryDirectory(dir=authority.folder) as scratch:
        built = _provision(authority, [kit for kit in kits if kit.role == "site"], scratch)
        for kit in kits:
            source = built / usual_name(kit)
            # FLARE's scripts would start it without Evenhand's guards.
            scripts = shutil.ignore_patterns("*.sh", "readme.txt", "*.ipynb")
            shutil.copytree(
                source / "startup", kit.folder / "startup", ignore=scripts, dirs_exist_ok=True
            )
            shutil.copy(authority.root_file, kit.root_file)
            if with_settings:
                _harden(source / "local", kit.folder / "local", kit)


def _provision(authority: Kit, sites: list[Kit], scratch: str) -> Path:
    """Runs FLARE's provisioner. Returns the folder in which it made one for each participant."""
    address = {PropKey.DEFAULT_HOST: authority.host, PropKey.FED_LEARN_PORT: authority.port}
    coordinator = usual_name(kit_beside(authority, "coordinator"))
    project = Project(
        "evenhand",
        description="",
        participants=[
            Participant("server", coordinator, ORGANISATION, address),
            Participant("admin", OPERATOR, ORGANISATION, {"role": OPERATOR_ROLE}),
            *(Participant("client", site.address, ORGANISATION) for site in sites),
        ],
    )
    builders = [WorkspaceBuilder(), StaticFileBuilder("config")]
    context = Provisioner(scratch, builders).provision(project, logger=logging.getLogger(__name__))
    if context.get(CtxKey.BUILD_ERROR):
        raise OSError(f"{authority.folder}: FLARE could not write its settings.")
    return Path(context[CtxKey.CURRENT_PROD_DIR])


def _harden(defaults: Path, local: Path, kit: Kit) -> None:
    """Writes FLARE's default settings into `local`, less everything that runs a job."""
    resources = json.loads((defaults / "resources.json.default").read_text())
    files: dict[str, object] = {"resources.json": resources}
    if kit.role != "operator":
        # Gone with the components: the job launcher, the job store and the streaming of logs.
        resources |= {"class_allow_list": _ALLOWED_CLASSES, "components": []}
        rights = {OPERATOR_ROLE: _NO_RIGHTS | {COMMAND: "any"}}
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
