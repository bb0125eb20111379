"""Labelling a random sample of rows, in a browser or in a spreadsheet."""
