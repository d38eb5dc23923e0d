"""An experiment's results, counted from the database."""

from collections.abc import Callable, Sequence
from functools import partial

from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.experiments.cancelled_sends import discount_cancelled_sends, discounted_sends
from digestlab.experiments.plan import Plan, plan_of
from digestlab.experiments.routing import rolled_out_arm
from digestlab.experiments.tables import Experiment
from digestlab.experiments.warnings import plan_warnings
from digestlab.metrics.registry import RATES, statistic
from digestlab.results.breakdowns import funnels, position_effect, segment_effects, send_effect
from digestlab.results.counts import count, count_credits
from digestlab.results.figures import Events, LookFigures, Results, TakenLook, Window
from digestlab.results.judgement import Health, check_health, judge, padding_warnings
from digestlab.results.looks import MOST_SENDS, restate, store_looks, stored_looks, windows_of
from digestlab.results.measurements import measure_guardrails, measure_interleaving, measure_rates
from digestlab.results.records import Records
from digestlab.tracking.outcomes import settle
from digestlab_analysis import Boundary, Comparison, Effect, Guardrail, SampleRatio, compare_raw

Measure = Callable[[Plan, int, Sequence[Boundary]], list[LookFigures]]


def compute_results(session: Session, experiment: Experiment, events: Events = Events.HUMAN) -> Results:
    """Count afresh, and take any look that is due. Counting all events is a what-if, and stores nothing."""
    discount_cancelled_sends(session, experiment)
    discounted, rolled_out = discounted_sends(session, experiment), rolled_out_arm(session, experiment)
    # Read before settling, so that a window seen as closed has had all its events labelled.
    by_send, counted_at = windows_of(session, experiment), clock.now()
    settle(session)
    plan, windows = plan_of(experiment), list(by_send.values())
    arms = {arm.id: arm.name for arm in experiment.arms}
    if experiment.is_interleaving:
        arms = {experiment.arms[0].id: " + ".join(arms.values())}
    counts = count(
        session, experiment, by_send, events, plan.recorded_attributes, [send.id for send in discounted]
    )
    records = Records.of(counts.records, arms)
    by_arm = funnels(records, counts)

    measure: Measure = partial(measure_rates, records)
    guardrails: tuple[Guardrail, ...] = ()
    if experiment.is_interleaving:
        measure = partial(measure_interleaving, count_credits(session, experiment, by_send, events))
        health = Health(SampleRatio(None, ok=True))
    else:
        health = check_health(records, [arm.weight for arm in experiment.arms], windows)
        if windows or discounted:
            guardrails = measure_guardrails(records, plan, len(windows))
    taken, open_looks = _looks(session, experiment, events, windows[: plan.sends], measure)
    judgement = judge(
        experiment,
        windows,
        [look.figures for look in taken],
        open_looks,
        health.faults,
        guardrails,
        rolled_out,
    )

    return Results(
        experiment=experiment.key,
        state=experiment.state,
        rolled_out=rolled_out,
        verdict=judgement.verdict,
        provisional=not all(window.closed for window in windows),
        events=events,
        counted_at=counted_at,
        primary_metric=plan.metric,
        arms=by_arm,
        comparisons=_comparisons(records, plan, judgement.speaking),
        adjusted_sends={arm: figures.number for arm, figures in judgement.speaking.items()},
        preference=next((figures.preference for figures in judgement.speaking.values()), None),
        sample_ratio=health.sample_ratio,
        first_send_ratio=health.first_send_ratio,
        guardrails=judgement.guardrails,
        looks=tuple(taken),
        sends=tuple(send_effect(records, plan, window) for window in windows),
        positions=tuple(position_effect(records, plan, *each) for each in enumerate(counts.clickers, 1)),
        segments=segment_effects(records, plan),
        warnings=(
            *plan_warnings(experiment),
            *padding_warnings(by_arm),
            *_caveats(plan, events, windows, taken),
            *(
                f"The send “{send.key}” was cancelled after {send.emails:,} of this experiment's emails, too "
                "few or too uneven to compare the arms. It uses up no planned send, and only its harm counts."
                for send in discounted
            ),
        ),
    )


def _looks(
    session: Session, experiment: Experiment, events: Events, planned: Sequence[Window], measure: Measure
) -> tuple[list[TakenLook], list[LookFigures]]:
    """The looks that have been taken, and the figures so far of those whose window is still open."""
    plan, closed = plan_of(experiment), sum(window.closed for window in planned)
    if events is Events.ALL:
        today = measure(plan, len(planned), [])
        return [TakenLook(index + 1, clock.now(), today[index]) for index in range(closed)], today[closed:]
    taken = stored_looks(session, experiment)
    today = measure(plan, len(planned), [look.figures.boundary for look in taken])
    if closed > len(taken):
        store_looks(session, experiment, today[:closed], after=len(taken))
        taken = stored_looks(session, experiment)
    return restate(taken, today), today[len(taken) :]


def _comparisons(records: Records, plan: Plan, speaking: dict[str, LookFigures]) -> tuple[Comparison, ...]:
    groups, comparisons = records.groups(Records.rate_columns), []
    for rate in map(statistic, RATES):
        for index, raw in enumerate(compare_raw(groups, rate, plan.alpha)):
            effect = Effect(raw.arm, "none yet", unavailable="nothing has been sent")
            if raw.arm in speaking:
                effect = speaking[raw.arm].rates[rate.name].effects[index]
            comparisons.append(raw.with_effect(effect))
    return tuple(comparisons)


def _caveats(plan: Plan, events: Events, windows: Sequence[Window], taken: Sequence[TakenLook]) -> list[str]:
    caveats = []
    if events is Events.ALL:
        caveats.append("These figures count machines' opens and clicks too. The recorded verdict doesn't.")
    if any(look.restated for look in taken):
        caveats.append(
            "Events changed after a look was taken. The look stands, with restated figures beside it."
        )
    if len(windows) > plan.sends:
        caveats.append(
            f"Sends after the {plan.sends} planned are in the raw figures, and can name no winner."
        )
    if len(windows) == MOST_SENDS:
        caveats.append(f"Sends after the first {MOST_SENDS} are not counted.")
    return caveats
