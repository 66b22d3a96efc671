"""The settings that the whole federation shares. Nothing here is private to a site."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

MethodName = Literal[
    "fhn",
    "fhn-paper",
    "local",
    "fedavg",
    "fedavg-finish",
    "fair-fedavg",
    "fairfed",
    "fairfed-exp",
    "global-reweighing",
    "fedfb",
]
ModelName = Literal["additive", "logistic", "mlp"]
MitigationName = Literal["lagrangian", "thresholds", "reweighing", "fairbatch", "fairrep", "none"]


class Training(BaseModel):
    """The `[training]` table. A key that is left out takes the method's own default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    rounds: int | None = Field(default=None, ge=1, le=1_000_000)
    local_steps: int | None = Field(default=None, ge=1, le=100_000)
    batch_size: int | None = Field(default=None, ge=1, le=65_536)
    learning_rate: float | None = Field(default=None, gt=0)
    hypernetwork_rate: float | None = Field(default=None, gt=0)
    multiplier_rate: float | None = Field(default=None, gt=0)
    weight_decay: float = Field(default=1e-10, ge=0)
    beta: float = Field(default=1.0, ge=0)
    epsilon: float = Field(default=1.0, gt=0)
    knots: int | None = Field(default=None, ge=2, le=256)
    hidden: int = Field(default=16, ge=1, le=256)


class Plan(BaseModel):
    """What the coordinator knows of a run, and tells every site."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    method: MethodName = "fhn"
    model: ModelName = "additive"
    seed: int = Field(default=0, ge=0, lt=2**63)
    track: str | None = None
    use_sensitive: bool = False
    training: Training = Training()

    @property
    def hidden(self) -> int:
        """Hidden units in the model; the linear models have none."""
        return self.training.hidden if self.model == "mlp" else 0
