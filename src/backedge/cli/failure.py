"""How a command gives up."""


class Failure(Exception):
    """A message for the user. The status is 2 for a wrong command line, and otherwise 1."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
