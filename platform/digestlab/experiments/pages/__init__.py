from digestlab.experiments.pages import groups, holdouts, overview, setup
from digestlab.experiments.pages.blueprint import pages

__all__ = ["groups", "holdouts", "overview", "pages", "setup"]
