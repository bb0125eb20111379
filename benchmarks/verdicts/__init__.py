"""Ordinary set-ups with simulated judges, to measure how often the verdict of a whole audit is right."""
