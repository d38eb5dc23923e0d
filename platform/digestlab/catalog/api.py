from datetime import datetime

from apiflask import APIBlueprint
from pydantic import BaseModel, Field
from sqlalchemy import select

from digestlab.catalog.importers import DOCUMENTS, READS
from digestlab.catalog.tables import Document, Relation
from digestlab.database import current_session
from digestlab.importing.bulk import Bulk, BulkResult, BulkRow, Id, Time, upsert_rows
from digestlab.web.paging import PageQuery, page_of

api = APIBlueprint("catalog_api", __name__, tag="Documents")


class DocumentIn(BulkRow):
    """A field that is left out, or null, keeps its stored value."""

    document_id: Id
    title: str
    url: str = Field(description="An http or https address.")
    published_at: Time
    kind: str | None = Field(None, description="A new document without one is an `article`.")
    body: str | None = None
    language: str | None = None
    topic: str | None = None
    status: str | None = Field(None, description="Only a `published` one is mailed, which a new one is.")


class ReadIn(BulkRow):
    user_id: Id
    document_id: Id
    read_at: Time
    seconds: float | None = None
    relation: Relation = Relation.READ
    source: str | None = Field(None, description="`digest` if a recommendation led to it.")


class DocumentsIn(Bulk[DocumentIn]):
    """Documents to add or update."""


class ReadsIn(Bulk[ReadIn]):
    """Reads to add or update."""


class DocumentOut(BaseModel):
    document_id: str
    title: str
    url: str
    published_at: datetime
    kind: str
    language: str | None
    topic: str | None
    status: str


class DocumentPage(BaseModel):
    items: list[DocumentOut]
    next: int | None


@api.post("/documents")
@api.input(DocumentsIn)
@api.output(BulkResult)
def upsert_documents(json_data: DocumentsIn) -> BulkResult:
    """Add or update documents, all or none."""
    return upsert_rows(DOCUMENTS, json_data)


@api.post("/reads")
@api.input(ReadsIn)
@api.output(BulkResult)
def upsert_reads(json_data: ReadsIn) -> BulkResult:
    """Add or update reads, all or none. Their users and documents must be there already."""
    return upsert_rows(READS, json_data)


@api.get("/documents")
@api.input(PageQuery, location="query")
@api.output(DocumentPage)
def list_documents(query_data: PageQuery) -> DocumentPage:
    """List the documents, without their bodies."""
    page = page_of(current_session(), select(Document), Document.id, asked=query_data)
    items = [DocumentOut.model_validate(vars(item) | {"document_id": item.key}) for item in page.items]
    return DocumentPage(items=items, next=page.next)
