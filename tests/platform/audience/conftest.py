import pytest
from sqlalchemy import select

from digestlab.audience.importers import USERS
from digestlab.audience.tables import User
from digestlab.audience.users import is_mailable
from digestlab.files.options import ReadOptions
from digestlab.importing.pipeline import ALL_OR_NOTHING, import_file
from tests.support.files import written


@pytest.fixture
def load(session, tmp_path):
    def load(content, importer=USERS, handling=ALL_OR_NOTHING, **options):
        report = import_file(session, importer, written(tmp_path, content), ReadOptions(**options), handling)
        session.expire_all()
        return report

    return load


@pytest.fixture
def mailed(session):
    return lambda: sorted(session.scalars(select(User.key).where(is_mailable())))
