"""One PyMC model, four estimators (MLE, MAP, NUTS, ADVI) and a report that compares them."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so that the command line starts without PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
