from flask import Blueprint, abort, render_template, request
from sqlalchemy import and_, func, select

from digestlab.catalog.tables import Document
from digestlab.database import current_session
from digestlab.database.search import has_text
from digestlab.web.paging import page_of

pages = Blueprint("catalog", __name__, url_prefix="/documents", template_folder="templates")

_MAX_WORDS = 10


@pages.get("")
def index() -> str:
    query = select(Document)
    if sought := request.args.get("q", "").strip():
        words = (has_text(Document.title, word) for word in sought.split()[:_MAX_WORDS])
        query = query.where((Document.key == sought) | has_text(Document.topic, sought) | and_(*words))
    page = page_of(current_session(), query, Document.id, newest_first=True)
    total = current_session().scalar(query.with_only_columns(func.count(Document.id)))
    return render_template("catalog/index.html", page=page, total=total)


@pages.get("/<int:document_id>")
def show(document_id: int) -> str:
    document = current_session().get(Document, document_id) or abort(404, "There is no such document.")
    return render_template("catalog/show.html", document=document)
