"""Show results: figures, the HTML page and terminal tables. Nothing here fits a model."""
