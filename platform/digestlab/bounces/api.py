from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from digestlab.bounces import lifting
from digestlab.database import current_session

api = APIBlueprint("bounces_api", __name__, tag="Users")


class RefusalGroup(BaseModel):
    send: str | None
    reason: str = Field(examples=["no-such-user"])
    emails: int
    suppressed: int = Field(description="The addresses that are on the list because of them.")
    held: int = Field(description="Those that wait to be confirmed or lifted.")
    example: str


class RefusalGroups(BaseModel):
    items: list[RefusalGroup]


class LiftIn(BaseModel):
    """Name a send, a reason, or both."""

    send: str | None = None
    reason: str | None = Field(None, max_length=1000, examples=["no-such-user"])


class ConfirmIn(BaseModel):
    send: str


class AddressCount(BaseModel):
    addresses: int


@api.get("/bounces")
@api.output(RefusalGroups)
def list_bounces() -> RefusalGroups:
    """Count the latest sends' bounces and complaints by reason."""
    return RefusalGroups.model_validate({"items": lifting.groups(current_session())}, from_attributes=True)


@api.post("/suppressions/lift")
@api.input(LiftIn)
@api.output(AddressCount)
def lift_suppressions(json_data: LiftIn) -> AddressCount:
    """Mail again the addresses that a send or a reason suppressed. An owner's refusal stays."""
    return AddressCount(addresses=lifting.lift_together(current_session(), json_data.send, json_data.reason))


@api.post("/suppressions/confirm")
@api.input(ConfirmIn)
@api.output(AddressCount)
def confirm_suppressions(json_data: ConfirmIn) -> AddressCount:
    """Suppress the addresses that are held from a send."""
    return AddressCount(addresses=lifting.confirm_held(current_session(), json_data.send))
