"""From a PyMC model to the one compiled density that every estimator uses."""
