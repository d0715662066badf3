"""Bilinear programs: how to write one in Pyomo, and the exact form that the search and the checker both read."""

from pyomo.common.dependencies import DeferredImportCallbackFinder

# Pyomo would load scipy.stats once anything imports SciPy: a third of the start-up. It still does when it needs it.
getattr(DeferredImportCallbackFinder, "_callbacks", {}).pop("scipy", None)
