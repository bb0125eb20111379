"""The errors that a user is meant to read, in one message: place, cause and way out."""


class InputError(ValueError):
    """Bad usage or input. The command line exits with status 2."""


class GradingError(RuntimeError):
    """A score is needed and the judge gave none, or a training run must stop."""
