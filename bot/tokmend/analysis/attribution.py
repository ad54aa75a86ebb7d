"""Give what the real loaders showed to the findings that explain it."""

from tokmend.analysis.outcomes import Reported
from tokmend.bundle.files import Bundle


def attribute(bundle: Bundle, reported: list[Reported]) -> list[Reported]:
    return reported
