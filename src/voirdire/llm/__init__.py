"""Calling a model or a user's function, under one store, budget and retry policy. See `session.Session`."""
