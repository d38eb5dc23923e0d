"""A treatment is all that can differ between two users' emails. Arms, rollouts and the default hold one."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict
from sqlalchemy.orm import Session

from digestlab.progress import Progress
from digestlab.quotations.collection import mailable_quotations
from digestlab.recommending.fitting import freeze
from digestlab.recommending.recipes import Recipe


class Treatment(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    recipe: Recipe
    quotation_model: str | None = None

    def __str__(self) -> str:
        return self.recipe.name + f", with quotations from {self.quotation_model}" * bool(
            self.quotation_model
        )

    def frozen(self, session: Session, as_of: datetime | None, progress: Progress) -> "Treatment":
        """With everything fixed that could change under a running experiment. It can take long."""
        if self.quotation_model:  # Refuses a model with nothing to mail now, rather than at the first send.
            mailable_quotations(session, self.quotation_model)
        return self.model_copy(update={"recipe": freeze(session, self.recipe, as_of, progress)})
