"""What an import asks about columns that may say who must not be mailed."""

from collections.abc import Sequence
from dataclasses import dataclass

from digestlab.files.columns import shorten
from digestlab.files.options import UnsettledError

ANY_OTHER = "*"
UNCLEAR_ANSWER = "yes or no to mail"
"""Ends the cause of a row that an answer would mend."""


@dataclass(frozen=True)
class Question:
    header: str
    answers: dict[str, bool | None]
    """For each value that needs one, whether it allows mail, or None while nobody has said."""
    stops: bool
    """Nothing is imported before it is answered. Otherwise only the rows with an open value are rejected."""
    unrelated: bool = False
    """The operator has said that the column is not about mail."""

    @property
    def open_values(self) -> list[str]:
        return [value for value, answer in self.answers.items() if answer is None]

    def __str__(self) -> str:
        values = [f"“{shorten(value)}”" if value else "an empty cell" for value in self.open_values[:8]]
        more = ", …" if len(self.open_values) > len(values) else ""
        return (
            f"The column “{shorten(self.header)}” may say who must not be mailed. "
            f"Not understood there: {', '.join(values)}{more}."
        )


class OpenQuestionsError(UnsettledError):
    def __init__(self, questions: Sequence[Question]) -> None:
        super().__init__(
            "\n".join(["Nothing was imported.", *map(str, questions)]),
            "If yes there allows mail, add --column subscribed=HEADER. If yes forbids it, add "
            "--column unsubscribed=HEADER. Or say what each value means with --mail-if HEADER=VALUE and "
            "--no-mail-if HEADER=VALUE, where * is any other value. If the column is about something else, "
            "add --not-about-mail HEADER. The answer is remembered.",
            "Answer under “Who may be mailed”.",
        )
        self.questions = questions
