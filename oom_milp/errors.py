"""The error that users can mend."""


class InputError(ValueError):
    """Bad input. The message names the field and the index; the command line exits with status 2."""
