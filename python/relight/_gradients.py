"""For models that take gradients with respect to their arguments."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class RequiresGrad:
    """Passes an array to a model as a tensor that requires a gradient. A torch tensor says so itself."""

    array: object
