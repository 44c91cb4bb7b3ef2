"""The numerical machinery behind the MLE and the MAP."""
