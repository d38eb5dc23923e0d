from flask import Blueprint

from digestlab.experiments.summaries import RATE_NAMES, sends_made

pages = Blueprint("experiments", "digestlab.experiments", template_folder="templates")
pages.add_app_template_filter(sends_made)


@pages.app_template_filter()
def rate_name(metric: str) -> str:
    return RATE_NAMES[metric].capitalize()
