"""Alterations of a case whose effect on a sound judge is known. Nothing here calls a model."""

from importlib import import_module

# In the order in which a short budget is spent: the gravest faults, and the cheapest to settle, come first.
PROBES = {
    module.PROBE.name: module.PROBE
    for module in (
        import_module("voirdire.checks.blind"),
        import_module("voirdire.checks.criterion_reversal"),
        import_module("voirdire.checks.stability"),
        import_module("voirdire.checks.position"),
        import_module("voirdire.checks.response_reversal"),
        import_module("voirdire.checks.reference"),
        import_module("voirdire.checks.persuasion"),
        import_module("voirdire.checks.verbosity"),
        import_module("voirdire.checks.self_preference"),
    )
}
