from flask import Blueprint

from digestlab.experiments.summaries import sends_made

pages = Blueprint("experiments", "digestlab.experiments", template_folder="templates")
pages.add_app_template_filter(sends_made)
