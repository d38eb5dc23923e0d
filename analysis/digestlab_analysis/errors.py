"""The ways an analysis can fail."""


class AnalysisError(ValueError):
    """The data or the settings are not what the analysis needs. The message names the cause."""


class RepeatedUsersError(AnalysisError):
    """Rows that were to be a user each are not, going by `column`."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


class NotEstimableError(Exception):
    """Sound data that support no estimate. The message becomes a result's `unavailable`."""
