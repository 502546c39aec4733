"""The link of a scikit-learn loss object."""

from __future__ import annotations

from typing import Any

from ....ir.ensemble import Link
from ...unknown import lookup_or_raise

#: With the scale of the margin.
_LINKS = {
    "IdentityLink": (Link.IDENTITY, 1.0),
    "LogLink": (Link.EXP, 1.0),
    "LogitLink": (Link.SIGMOID, 1.0),
    "HalfLogitLink": (Link.SIGMOID, 2.0),
    "MultinomialLogit": (Link.SOFTMAX, 1.0),
}
#: Before scikit-learn 1.4, GradientBoosting has its own losses, without a `link`.
_LINKS_OF_OLD_LOSSES = {
    **dict.fromkeys(("LeastSquaresError", "LeastAbsoluteError", "HuberLossFunction"), "IdentityLink"),
    "QuantileLossFunction": "IdentityLink",
    "BinomialDeviance": "LogitLink",
    "ExponentialLoss": "HalfLogitLink",
    "MultinomialDeviance": "MultinomialLogit",
}


def link_of(loss: Any) -> tuple[Link, float]:
    """The link, and the factor by which the margin is multiplied first."""
    if hasattr(loss, "link"):
        name = type(loss.link).__name__
    else:
        name = lookup_or_raise(type(loss).__name__, _LINKS_OF_OLD_LOSSES, "loss", "sklearn")
    return lookup_or_raise(name, _LINKS, "link", "sklearn")
