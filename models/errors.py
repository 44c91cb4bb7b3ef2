"""The one error that bad input raises."""


class InputError(ValueError):
    """Input that cannot be used. The message says what was wrong, the value received and what to do."""
