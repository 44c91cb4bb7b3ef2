"""The HTML pages: a module for each kind of result says what its template shows."""
