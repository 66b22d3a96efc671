"""What Evenhand 0.1 called the arrays in its checkpoints and journals, so that they still open."""

_CURRENT_NAMES = {
    # A field of a summed reply.
    "say": "aggregation_weight",
}


def current_name(stored: str) -> str:
    return _CURRENT_NAMES.get(stored, stored)
