"""Build and transform PyMC models: ready models, formulas, tables, priors and the flat-prior variant."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
