import re

from tests.support.experiments import start_experiment
from tests.support.factories import make_users


def test_the_apis_page_names_no_flag(admin):
    assert not re.search(r"\s--[a-z]", admin.get("/api").text)


def test_the_current_tab_is_marked_whatever_letters_its_address_has(admin, session):
    make_users(session, 30)
    start_experiment(session, key="cœur")
    assert 'aria-current="page">Results' in admin.get("/experiments/cœur/results").text
