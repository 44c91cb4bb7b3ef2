"""What a model's builder knows and the PyMC graph does not show."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    import pymc as pm

_ATTRIBUTE = "_bayescope_notes"


@dataclass(frozen=True)
class Notes:
    """A builder's notes on its model. A hand-written model has the defaults.

    Attributes:
        title: One line that names the model, such as its formula.
        call: Python source that builds the model again.
        reported: The variables whose estimates are shown, in order. None shows every free variable and Deterministic.
        latent: The free variables that are group effects. None finds them from the graph.
        prior_only: Free variables that only shape a prior, such as a horseshoe's scales. The MLE holds them fixed.
        no_map: Why the posterior has no mode, if it has none.
        priors: Each prior in words and in the user's units, by the parameter or term that it is for.
        codings: Sentences that state the reference levels and which outcome counts as success.
        rows: The label of each row used, as in the user's table.
        dropped_rows: The labels of the rows left out for a missing value.
        spec: Plain JSON data that is enough to predict for new rows, with no model or training table at hand.
        table: The rows and columns used.
        rebuild: Builds the same model, with the same codings and priors, on some of the rows of `table`, and
            with other outcomes if given `y`.
    """

    title: str = "PyMC model"
    call: str | None = None
    reported: tuple[str, ...] | None = None
    latent: tuple[str, ...] | None = None
    prior_only: tuple[str, ...] = ()
    no_map: str | None = None
    priors: Mapping[str, str] = field(default_factory=dict)
    codings: tuple[str, ...] = ()
    rows: pd.Index | None = None
    dropped_rows: tuple[Any, ...] = ()
    spec: Mapping[str, Any] | None = None
    table: pd.DataFrame | None = None
    rebuild: Callable[..., pm.Model] | None = None


def attach_notes(model: pm.Model, notes: Notes) -> pm.Model:
    """Store `notes` on a model that is being built, and return the model."""
    setattr(model, _ATTRIBUTE, notes)
    return model


def notes_of(model: pm.Model) -> Notes:
    return getattr(model, _ATTRIBUTE, Notes())
