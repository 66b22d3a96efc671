"""Changes to FLARE's internals, which stop the process if FLARE is not as they expect."""

from typing import Any

import nvflare

from evenhand.errors import EvenhandError


def expect(holds: bool, part: str) -> None:
    if not holds:
        raise EvenhandError(
            f"NVIDIA FLARE {nvflare.__version__} has changed {part}, so Evenhand cannot guard it "
            "and will not connect. Install nvflare==2.9.0."
        )


def substitute(owner: Any, name: str, value: object) -> None:
    """Plain assignment would succeed, and guard nothing, if FLARE had renamed the attribute."""
    expect(hasattr(owner, name), f"{owner.__name__}.{name}")
    setattr(owner, name, value)
