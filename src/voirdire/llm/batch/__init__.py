"""Calls that are answered later: through a provider's batch API, or as files of requests and results."""
