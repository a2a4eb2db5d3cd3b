"""The failures that a search over settings may want to catch apart."""


class Diverged(ValueError):
    """The loss became NaN or infinite."""


class DoesNotFit(ValueError):
    """The settings need more memory than there is."""
