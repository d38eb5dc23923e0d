"""Setting an experiment up, with what it could detect shown as the form changes."""

from typing import Any

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from sqlalchemy.orm import Session

from digestlab import formats
from digestlab.audience.attributes import usual_attributes
from digestlab.database import current_session
from digestlab.errors import InputError
from digestlab.experiments import drafts
from digestlab.experiments.changes import require_unstarted
from digestlab.experiments.definition import MOST_ARMS, define
from digestlab.experiments.lookup import get_experiment
from digestlab.experiments.pages.blueprint import pages
from digestlab.experiments.pages.forms import arm_fields, plan_fields, read_arms, read_definition, read_plan
from digestlab.experiments.plan import Plan, plan_of
from digestlab.experiments.planner import Outlook, outlook, outlook_of
from digestlab.experiments.routing import default_treatment
from digestlab.experiments.summaries import outlook_basis, outlook_rows
from digestlab.experiments.tables import Experiment, ExperimentKind, ExperimentState
from digestlab.metrics.registry import RATES
from digestlab.newsletters.lookup import get_newsletter
from digestlab.newsletters.settings import settings_of
from digestlab.quotations.models import model_names
from digestlab.recommending.recipes import recipe_names
from digestlab.web.access import admin_only, any_operator
from digestlab.web.plots import Series, line_plot

SPARE_ARMS = 4


@pages.route("/new-experiment", methods=["GET", "POST"])
@admin_only
def new() -> ResponseReturnValue:
    session, status = current_session(), 200
    if request.method == "POST":
        try:
            experiment = drafts.create_experiment(session, read_definition(request.form, request.form["key"]))
            return redirect(url_for(".show", key=experiment.key))
        except InputError as error:
            flash(error.message, "error")
            status = error.status
    key = request.form.get("groups_from", request.args.get("groups_from"))
    source = get_experiment(session, key) if key else None
    reusable = select(Experiment.key).where(
        Experiment.kind == ExperimentKind.AB, Experiment.state != ExperimentState.DRAFT
    )
    return render_template(
        "experiments/new.html",
        source=source,
        reusable=session.scalars(reusable.order_by(Experiment.id.desc())).all(),
        **_form(session, _arms_of(session, source) if source else _usual_arms(session), Plan(), source),
    ), status


def _form(
    session: Session, arms: list[dict[str, str]], plan: Plan, source: Experiment | None
) -> dict[str, Any]:
    """What the forms for a new experiment and for a draft both show."""
    return {
        "arms": arms,
        "spare_rows": range(len(arms), min(len(arms) + SPARE_ARMS, MOST_ARMS)),
        # An arm keeps a recommender that has since left the settings, rather than turn into another.
        "recommenders": list(dict.fromkeys([*recipe_names(session), *(arm["recommender"] for arm in arms)])),
        "quotation_models": model_names(),
        "fields": plan_fields(plan),
        "attributes": usual_attributes(session),
        "inherited": source and f"{plan_of(source).users_in_words}, as in “{source.key}”",
    }


def _arms_of(session: Session, experiment: Experiment) -> list[dict[str, str]]:
    return [arm_fields(session, arm.name, arm.weight, arm.treatment) for arm in experiment.arms]


def _usual_arms(session: Session) -> list[dict[str, str]]:
    challenger = {"name": "challenger", "recommender": "document-semantic", "weight": "50"}
    return [arm_fields(session, "control", 50, default_treatment(session)), challenger]


@pages.route("/experiments/<key>/plan", methods=["GET", "POST"])
@admin_only
def edit(key: str) -> ResponseReturnValue:
    session, status = current_session(), 200
    experiment = get_experiment(session, key)
    require_unstarted(experiment, "its plan and its arms are frozen")
    arms = _arms_of(session, experiment)
    if request.method == "POST":
        try:
            if drafts.change_draft(session, experiment, read_plan(request.form), _changed_arms(arms)):
                flash(
                    "The groups were drawn for the old plan, so they are discarded. Allocate again.",
                    "warning",
                )
            return redirect(url_for(".show", key=key))
        except InputError as error:
            flash(error.message, "error")
            status = error.status
    form = _form(session, arms, plan_of(experiment), experiment.groups_from)
    return render_template("experiments/edit.html", experiment=experiment, **form), status


def _changed_arms(shown: list[dict[str, str]]) -> list[dict[str, Any]] | None:
    """None if the form leaves the arms alone, so that they keep their settings exactly."""
    untouched = {f"{name}-{row}": value for row, arm in enumerate(shown) for name, value in arm.items()}
    typed = read_arms(request.form)
    return typed if "name-0" in request.form and typed != read_arms(untouched) else None


@pages.post("/new-experiment/outlook")
@any_operator
def outlook_of_form() -> str:
    """A form that is half filled in is normal here, so its faults are an answer and not a failure."""
    session = current_session()
    try:
        definition = read_definition(request.form, key="unnamed")
        if definition.kind is ExperimentKind.INTERLEAVING:
            raise InputError("Interleaving finds a preference, not a lift. Every user gets both arms.")
        source = get_experiment(session, definition.groups_from) if definition.groups_from else None
        weights = drafts.weights_of(definition, source)
        with settings_of(get_newsletter(session, definition.newsletter)):
            return _shown(outlook(session, definition.plan, weights, groups=source))
    except InputError as error:
        return render_template("experiments/outlook.html", problem=error.message)


@pages.post("/experiments/<key>/outlook")
@any_operator
def outlook_of_experiment(key: str) -> str:
    """For the plan in the form, if it has one, and otherwise for the experiment's own."""
    session = current_session()
    experiment = get_experiment(session, key)
    try:
        plan = read_plan(request.form) if "metric" in request.form else plan_of(experiment)
        weights = []
        if "name-0" in request.form:
            defined = define(key=key, kind=experiment.kind, arms=read_arms(request.form))
            weights = drafts.weights_of(defined, experiment.groups_from)
        return _shown(outlook_of(session, experiment, plan, weights=weights))
    except InputError as error:
        return render_template("experiments/outlook.html", problem=error.message)


def _shown(found: Outlook) -> str:
    lifts = found.forecast.detectable_lift_by_sends
    sends = [str(count + 1) for count in range(len(lifts))]
    title = "The smallest lift found, by the number of sends planned"
    return render_template(
        "experiments/outlook.html",
        rows=outlook_rows(found),
        basis=outlook_basis(found),
        plot=any(lifts)
        and line_plot(title, sends, [Series("This split", lifts)], lambda lift: formats.lift(lift, 0)),
        caution=found.metric in RATES and RATES[found.metric].caution,
    )
