"""What Evenhand 0.1 called the arrays in its checkpoints and journals, so that they still open."""

_CURRENT_NAMES = {
    # A field of a summed reply.
    "say": "aggregation_weight",
    # The coordinator's state.
    "coordinator.cell_weights": "coordinator.stratum_weights",
    "coordinator.first": "coordinator.first_moment",
    "coordinator.second": "coordinator.second_moment",
    # A site's state.
    "site.memory.say": "site.memory.aggregation_weight",
    "site.steering.multipliers.value": "site.mitigations.lagrangian.multipliers",
    "site.steering.multipliers.gain": "site.mitigations.lagrangian.gain",
    "site.steering.multipliers.violation": "site.mitigations.lagrangian.violation",
    "site.steering.threshold": "site.mitigations.lagrangian.threshold",
    "site.steering.shares": "site.mitigations.fairbatch.shares",
    "site.steering.strength": "site.mitigations.reweighing.power",
}


def current_name(stored: str) -> str:
    return _CURRENT_NAMES.get(stored, stored)
