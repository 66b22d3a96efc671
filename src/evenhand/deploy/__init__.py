"""A federation across machines. Only `flare/` knows the network engine."""

from importlib.util import find_spec

from evenhand.errors import EvenhandError

if not (find_spec("nvflare") and find_spec("cryptography")):
    raise EvenhandError(
        "A deployment needs Evenhand's `deploy` extra. In its source folder, run: "
        'pip install ".[deploy]"'
    )
