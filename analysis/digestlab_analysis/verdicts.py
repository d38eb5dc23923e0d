"""One decision, and the sentence that explains it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from digestlab_analysis.comparisons import Effect
from digestlab_analysis.guardrails import Guardrail, GuardrailStatus
from digestlab_analysis.interleaving import Preference
from digestlab_analysis.looks import Look
from digestlab_analysis.metrics import CLICK_THROUGH_RATE, CLICK_TO_OPEN_RATE, OPEN_RATE

_SPOKEN = {
    OPEN_RATE.name: "the open rate",
    CLICK_THROUGH_RATE.name: "the click-through rate",
    CLICK_TO_OPEN_RATE.name: "the click-to-open rate",
}


class Decision(StrEnum):
    SHIP = "ship"
    KEEP_CONTROL = "keep-control"
    WAIT = "wait"
    INCONCLUSIVE = "inconclusive"
    INVALID = "invalid"
    PREFERENCE = "preference"


@dataclass(frozen=True)
class Verdict:
    """`arm` is the one to ship, or the one that readers of an interleaved list preferred.

    `breached` names the arms that breach a guardrail.
    """

    decision: Decision
    reason: str
    arm: str | None = None
    breached: tuple[str, ...] = ()


def standing_looks(
    looks: Sequence[Look],
    guardrails: Sequence[Guardrail] = (),
    lower_is_better: bool = False,
    dropped: Collection[str] = (),
) -> dict[str, Look]:
    """The look that speaks for each arm: its first crossing, or else the last before another arm won."""
    breached = {guardrail.arm for guardrail in guardrails if guardrail.status is GuardrailStatus.BREACHED}
    breached |= set(dropped)
    standing: dict[str, Look] = {}
    crossed: dict[str, int] = {}
    better = -1 if lower_is_better else 1
    for look in looks:
        for effect in look.effects:
            if not crossed.get(effect.arm):
                standing[effect.arm], crossed[effect.arm] = look, effect.direction
        if any(direction == better and arm not in breached for arm, direction in crossed.items()):
            break
    return standing


def decide(
    metric: str,
    control: str,
    looks: Sequence[Look],
    *,
    guardrails: Sequence[Guardrail] = (),
    faults: Sequence[str] = (),
    awaited: str | None = None,
    lower_is_better: bool = False,
    dropped: Collection[str] = (),
) -> Verdict:
    """The verdict on the looks taken so far. A breached guardrail rules its arm out, look or no look.

    `faults` are failed health checks, each a clause. `awaited` says when the next look is due ("on 3 May"),
    and is None when no more will come. An arm that was `dropped` has no say, for good or ill.
    """
    guardrails = [rail for rail in guardrails if rail.arm not in dropped]
    harms = {rail.arm: _harm(rail) for rail in guardrails if rail.status is GuardrailStatus.BREACHED}
    name, better, breached = _SPOKEN.get(metric, metric), -1 if lower_is_better else 1, tuple(harms)
    alarm = f"Beware: {'; '.join(harms.values())}." if harms else ""
    if faults:
        return Verdict(Decision.INVALID, f"{invalid(faults).reason} {alarm}".strip(), breached=breached)
    effects = [
        effect
        for arm, look in standing_looks(looks, guardrails, lower_is_better, dropped).items()
        for effect in look.effects
        if effect.arm == arm and arm not in dropped
    ]
    winners = [effect for effect in effects if effect.direction == better and effect.arm not in harms]
    if winners:
        best = max(winners, key=lambda effect: better * (effect.difference or 0.0))
        reason = f"Ship {best.arm}: it {_change(best, name)} compared with {control}."
        if len(winners) > 1:
            reason += f" It has the largest gain of the {len(winners)} arms that beat {control}."
        return Verdict(Decision.SHIP, f"{reason} {alarm}".strip(), best.arm, breached)

    losses = {
        effect.arm: f"{effect.arm} {_change(effect, name)}"
        for effect in effects
        if effect.direction == -better
    }
    out = losses | harms
    if out and {effect.arm for effect in effects} | {rail.arm for rail in guardrails} <= out.keys():
        return Verdict(Decision.KEEP_CONTROL, f"Keep {control}: {'; '.join(out.values())}.", None, breached)
    if awaited is not None:
        settled = f" Already settled: {'; '.join(losses.values())}." if losses else ""
        if not harms:
            return _wait(bool(looks), awaited, settled)
        reason = f"{alarm} Consider stopping the experiment. The other arms' next look is {awaited}.{settled}"
        return Verdict(Decision.WAIT, reason, None, breached)
    ruled_out = " ".join(_ruled_out(effect, name, better) for effect in effects if effect.arm not in out)
    reason = f"No arm was shown to beat {control}. {ruled_out or 'Nothing was measured.'}"
    settled = f" Already settled: {'; '.join(out.values())}." if out else ""
    return Verdict(Decision.INCONCLUSIVE, reason + settled, None, breached)


def decide_preference(
    control: str,
    arm: str,
    looks: Sequence[Preference],
    *,
    faults: Sequence[str] = (),
    awaited: str | None = None,
) -> Verdict:
    """The verdict of an interleaving test. It is never to ship: a preference says nothing of a rate."""
    if faults:
        return invalid(faults)
    standing = standing_preference(looks)
    if standing and standing.direction and standing.share is not None:
        winner, loser = (arm, control) if standing.direction > 0 else (control, arm)
        share = max(standing.share, 1 - standing.share)
        reason = (
            f"Readers prefer {winner} to {loser}: its items won {share:.1%} of the credited clicks. "
            "Run an A/B test to learn what that does to the rates."
        )
        return Verdict(Decision.PREFERENCE, reason, winner)
    if awaited is not None:
        return _wait(bool(looks), awaited)
    if standing and standing.share_ci:
        low, high = standing.share_ci
        detail = f"the share of credited clicks that {arm} wins lies between {low:.1%} and {high:.1%}"
    else:
        detail = (standing and standing.unavailable) or "nothing was measured"
    return Verdict(Decision.INCONCLUSIVE, f"No preference was shown: {detail}.")


def standing_preference(looks: Sequence[Preference]) -> Preference | None:
    """The first look that crossed, or else the latest."""
    return next((look for look in looks if look.direction), looks[-1] if looks else None)


def invalid(faults: Sequence[str]) -> Verdict:
    return Verdict(Decision.INVALID, f"No winner can be named, because {' and '.join(faults)}.")


def _wait(looked: bool, awaited: str, settled: str = "") -> Verdict:
    opening = (
        "No winner so far. Wait for the next look" if looked else "Too early to tell. Wait for the first look"
    )
    return Verdict(Decision.WAIT, f"{opening}, {awaited}.{settled}")


def _change(effect: Effect, name: str) -> str:
    return f"{'raises' if effect.direction > 0 else 'lowers'} {name} by {_size(effect)}"


def _size(effect: Effect) -> str:
    """A crossing effect's size, relative where that has an interval."""
    if effect.lift is not None and effect.lift_ci:
        low, high = sorted(abs(limit) for limit in effect.lift_ci)
        return f"{abs(effect.lift):.1%} (between {low:.1%} and {high:.1%})"
    low, high = sorted(abs(limit) for limit in effect.difference_ci or (0.0, 0.0))
    return f"{abs(effect.difference or 0.0):.3g} (between {low:.3g} and {high:.3g})"


def _harm(guardrail: Guardrail) -> str:
    name, values = _SPOKEN.get(guardrail.name, guardrail.name), (guardrail.value, guardrail.control_value)
    if not guardrail.is_rate:
        figures = "{:,.4g} against {:,.4g}"
    else:
        figures = (
            "{:.2%} against {:.2%}" if guardrail.name in _SPOKEN else "{:.2%} of its users against {:.2%}"
        )
    return f"{guardrail.arm} breaches the guardrail on {name}, with {figures.format(*values)}"


def _ruled_out(effect: Effect, name: str, better: int) -> str:
    if effect.lift_ci:
        loss, gain = (f"{abs(limit):.1%}" for limit in effect.lift_ci)
    elif effect.difference_ci:
        loss, gain = (f"{abs(limit):.3g}" for limit in effect.difference_ci)
    else:
        return f"Nothing is ruled out for {effect.arm}: {effect.unavailable}."
    if better < 0:
        return f"For {effect.arm}, a fall in {name} beyond {loss} and a rise above {gain} are ruled out."
    return f"For {effect.arm}, a gain in {name} above {gain} and a loss beyond {loss} are ruled out."
