"""The loops that draw, judge and check."""
