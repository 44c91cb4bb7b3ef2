"""The formula language: parsing, and the coding of a table as a design matrix."""
