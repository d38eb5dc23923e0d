from typing import cast

from flask import Blueprint, Flask, current_app
from flask.blueprints import BlueprintSetupState

from digestlab.tracking.endpoint import TrackingEndpoint
from digestlab.tracking.links import CLICK_PATH, PIXEL_PATH
from digestlab.tracking.pages import events
from digestlab.web.access import public

pages = Blueprint("tracking", __name__, template_folder="../templates")
pages.get("/tracking")(events.index)
pages.post("/tracking/relabel")(events.relabel)


@pages.record_once
def _answer_ahead_of_flask(state: BlueprintSetupState) -> None:
    endpoint = state.app.extensions["tracking"] = TrackingEndpoint(cast(Flask, state.app))
    state.app.wsgi_app = endpoint  # type: ignore[attr-defined]


@pages.get(f"{PIXEL_PATH}<token>", endpoint="pixel")
@pages.get(f"{CLICK_PATH}<token>", endpoint="click")
@public
def tracked(token: str) -> TrackingEndpoint:
    """These rules keep the two routes in the URL map, which also answers for their other methods."""
    return current_app.extensions["tracking"]
