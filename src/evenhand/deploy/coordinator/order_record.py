"""Who ordered what, and what came of it: `orders.jsonl` in the coordinator's kit."""

import json
import logging
from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from evenhand.deploy.run_report import RunReport

ORDERS = "orders.jsonl"
# Room for some thousands of runs in each file.
_FILE_BYTES = 5_000_000
_EARLIER_FILES = 5

# They change nothing, and an operator that follows a run sends several a second.
_POLLS = ("progress", "status")


def record_order(
    kit_folder: Path, by: str, sent: Mapping[str, Any], answer: Mapping[str, object]
) -> None:
    if (verb := sent.get("do")) in _POLLS:
        return
    arguments = sent.get("with", {})
    facts = {"by": by, "order": verb, "run": answer.get("run") or arguments.get("run")}
    facts |= {"outcome": "refused" if "error" in answer else "accepted"}
    _append(kit_folder, facts | {"error": answer.get("error"), "with": arguments})


def record_end(kit_folder: Path, report: RunReport) -> None:
    """Of a training or a join, which goes on long after its order is accepted."""
    outcome = "stopped" if report["error"] else "finished"
    _append(kit_folder, {"run": report["name"], "outcome": outcome, "error": report["error"]})


def _append(kit_folder: Path, facts: Mapping[str, object]) -> None:
    entry = {"time": datetime.now(UTC).isoformat(timespec="seconds")}
    text = json.dumps(entry | {name: fact for name, fact in facts.items() if fact is not None})
    file = RotatingFileHandler(kit_folder / ORDERS, "a", _FILE_BYTES, _EARLIER_FILES, delay=True)
    with closing(file):
        file.emit(logging.makeLogRecord({"msg": text}))
