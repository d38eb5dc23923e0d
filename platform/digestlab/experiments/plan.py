"""What an experiment promises before it sees any result."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from digestlab.experiments.tables import Experiment
from digestlab.metrics.registry import MARGINS, RATES
from digestlab_analysis import MOST_LOOKS

MOST_ATTRIBUTES = 10

Attribute = Annotated[str, StringConstraints(pattern=r"^\w+$", max_length=100)]
AttributeValues = Annotated[
    list[Annotated[str, StringConstraints(pattern=r"^[^\x00]+$", max_length=200)]],
    Field(min_length=1, max_length=200),
]


if TYPE_CHECKING:
    Rate = str
    Harm = str
else:
    Rate, Harm = Literal[*RATES], Literal[*MARGINS]


class Plan(BaseModel):
    """Who takes part, and how the verdict will be reached. It is frozen at the start."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    metric: Rate = "click_through_rate"
    """The primary metric, which alone can name a winner."""

    sends: int = Field(default=4, ge=1, le=MOST_LOOKS)
    """The sends that count for the verdict. A look follows each."""

    alpha: float = Field(default=0.05, ge=0.0001, le=0.5)
    """The chance of finding a difference where there is none, over all looks and arms."""

    guardrails: dict[Harm, Annotated[float, Field(ge=0, le=1)]] = MARGINS
    """For each harm that is watched, the tolerated rise in the share of users who come to it."""

    covariates: list[Attribute] = Field(default=[], max_length=MOST_ATTRIBUTES)
    """Attributes to balance the groups on and to adjust for. Past engagement always is."""

    segments: list[Attribute] = Field(default=[], max_length=MOST_ATTRIBUTES)
    """Attributes to break the effect down by."""

    audience: dict[Attribute, AttributeValues] = Field(default={}, max_length=MOST_ATTRIBUTES)
    """A user takes part if each of these attributes has one of the values listed for it."""

    share: float = Field(default=1.0, gt=0, le=1)
    """The share of that audience that takes part."""

    @property
    def recorded_attributes(self) -> list[str]:
        """Those whose values are kept on each assignment."""
        return list(dict.fromkeys([*self.covariates, *self.segments]))

    @property
    def audience_in_words(self) -> str:
        whose = " and ".join(f"{name} is {' or '.join(values)}" for name, values in self.audience.items())
        return f"subscribed users whose {whose}" if whose else "all subscribed users"

    @property
    def users_in_words(self) -> str:
        return f"{100 * self.share:g}% of " * (self.share < 1) + self.audience_in_words


def plan_of(experiment: Experiment) -> Plan:
    return Plan.model_validate(experiment.plan)
