"""The checks: pure functions from a table to findings. Nothing here calls a model.

Each check has a module that declares its `Check` record (see `base`), and `registry` lists them.
"""
