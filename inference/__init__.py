"""Fit models, and check, save and predict from the results."""
