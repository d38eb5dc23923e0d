from flask import Blueprint

from digestlab.experiments.summaries import sends_made
from digestlab.metrics.registry import MARGINS, RATES

pages = Blueprint("experiments", "digestlab.experiments", template_folder="templates")
pages.add_app_template_filter(sends_made)
pages.record_once(lambda state: state.app.jinja_env.globals.update(RATES=RATES, MARGINS=MARGINS))


@pages.app_template_filter()
def rate_name(metric: str) -> str:
    return RATES[metric].label.capitalize()
