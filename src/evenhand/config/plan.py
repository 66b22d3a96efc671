"""The settings that the whole federation shares. Nothing here is private to a site."""

from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from evenhand.config.classes import Classes, plan_refusal
from evenhand.config.federation_fairness import FederationFairness
from evenhand.config.privacy import Privacy
from evenhand.config.terms import Interactions, Monotone, check_model_takes_pairs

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
    monotone: Monotone = {}
    interactions: Interactions = "auto"
    privacy: Privacy = Privacy()
    classes: Classes = ()
    federation_fairness: FederationFairness = {}
    aim: Literal["new-rows", "training-rows"] = "new-rows"  # of those bounds, and not of any site's

    @model_validator(mode="after")
    def _takes_pairs(self) -> Self:
        check_model_takes_pairs(self.model, self.interactions)
        return self

    @model_validator(mode="after")
    def _takes_classes(self) -> Self:
        if self.classes and (reason := plan_refusal(self)):
            raise ValueError(reason)
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Earlier releases stored none of these keys, and a resumed plan must equal theirs."""
        unused = {
            "monotone": not self.monotone,
            "interactions": self.interactions == "auto",
            "privacy": self.privacy == Privacy(),
            "classes": not self.classes,
            "federation_fairness": not self.federation_fairness,
            "aim": self.aim == "new-rows",
        }
        return {key: value for key, value in dump(self).items() if not unused.get(key)}

    @property
    def is_private(self) -> bool:
        """Whether all that leaves a site is differentially private."""
        return self.privacy.epsilon is not None

    @property
    def hidden(self) -> int:
        """Hidden units in the model; the linear models have none."""
        return self.training.hidden if self.model == "mlp" else 0
