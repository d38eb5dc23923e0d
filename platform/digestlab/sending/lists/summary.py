"""What a send holds, by arm: what an operator confirms before any mail leaves."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, Field

from digestlab.experiments.tables import Arm, ExperimentKind
from digestlab.experiments.treatments import Treatment
from digestlab.record.tables import Send
from digestlab.sending.content.composer import Digest
from digestlab.sending.lists.effects import RuleEffect
from digestlab.settings import current_settings

# Gmail clips an email near 100 KB.
SIZE_WARNING_BYTES = 90_000


class ArmSummary(BaseModel):
    experiment: str | None = Field(description="Null, like `arm`, for the users in no experiment.")
    arm: str | None
    recommender: str
    quotation_model: str | None
    imported_lists: list[str] = Field([], description="Those of its recommenders that are imported lists.")
    recipients: int = 0
    nothing_new: int = Field(
        0, description="Users who get no email, having seen every candidate that they may get."
    )
    short: int = Field(0, description="Recipients whose list is shorter than it should be.")
    items: int = 0
    pinned: int = 0
    padded: int = Field(0, description="Items that come from the popular-and-recent list.")
    largest_html_bytes: int = 0

    @classmethod
    def of(cls, arm: Arm | None, treatment: Treatment) -> "ArmSummary":
        name, recipes = arm.name if arm else None, [treatment.recipe]
        if arm and arm.experiment.kind is ExperimentKind.INTERLEAVING:
            name, recipes = "interleaved", [each.treatment.recipe for each in arm.experiment.arms]
        experiment = arm.experiment.key if arm else None
        return cls(
            experiment=experiment,
            arm=name,
            recommender=" and ".join(recipe.name for recipe in recipes),
            imported_lists=[recipe.name for recipe in recipes if recipe.recommender is None],
            quotation_model=treatment.quotation_model,
        )

    @property
    def label(self) -> str:
        return f"{self.experiment}: {self.arm}" if self.experiment else "In no experiment"

    @property
    def treatment(self) -> str:
        return f"{self.recommender} + {self.quotation_model}" if self.quotation_model else self.recommender

    @property
    def padded_share(self) -> float | None:
        return self.padded / self.items if self.items else None

    def count(self, digests: Sequence[Digest], html_bytes: int) -> None:
        mailed = sum(1 for digest in digests if digest.items)
        self.recipients += mailed
        self.nothing_new += len(digests) - mailed
        length = current_settings().digest.items
        self.short += sum(1 for digest in digests if 0 < len(digest.items) < length)
        self.pinned += sum(digest.pinned.bit_count() for digest in digests)
        self.items += sum(len(digest.items) for digest in digests)
        self.padded += sum(digest.padded for digest in digests)
        self.largest_html_bytes = max(self.largest_html_bytes, html_bytes)


class Summary(BaseModel):
    candidates: int = 0
    longest_list: int = 0
    # By the arm's id, with 0 for no arm.
    by_arm: dict[int, ArmSummary] = {}

    effects: dict[str, RuleEffect] = {}
    # Why it must not go out unless an operator says so.
    doubts: list[str] = []

    def add_effects(self, effects: Mapping[str, RuleEffect]) -> None:
        for name, effect in effects.items():
            self.effects[name] = self.effects[name] + effect if name in self.effects else effect

    @property
    def rules(self) -> list[RuleEffect]:
        return sorted(self.effects.values(), key=lambda effect: effect.rule)

    def in_order(self) -> list[tuple[int, ArmSummary]]:
        return sorted(self.by_arm.items(), key=lambda pair: (not pair[0], pair[0]))

    @property
    def arms(self) -> list[ArmSummary]:
        return [arm for _, arm in self.in_order()]

    @property
    def recipients(self) -> int:
        return sum(arm.recipients for arm in self.arms)

    @property
    def users(self) -> int:
        return sum(arm.recipients + arm.nothing_new for arm in self.arms)

    @property
    def warnings(self) -> list[str]:
        warnings = [
            f"An email ({arm.label}) has {arm.largest_html_bytes / 1000:.0f} KB of HTML. "
            "Gmail clips near 100 KB, which hides its last items and the unsubscribe link."
            for arm in self.arms
            if arm.largest_html_bytes >= SIZE_WARNING_BYTES
        ]
        if left_out := sum(arm.nothing_new for arm in self.arms):
            allowed = " that the rules allow" * bool(self.effects)
            warnings.append(
                f"Users who get no email, having read or been sent every candidate{allowed}: {left_out:,}."
            )
        if self.effects and (short := sum(arm.short for arm in self.arms)):
            warnings.append(f"Users who get a short list: {short:,}.")
        return warnings + self.doubts


def doubts_of(send: Send) -> str:
    return " ".join(Summary.model_validate(send.summary).doubts)
