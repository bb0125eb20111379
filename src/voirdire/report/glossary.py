"""Stand-ins for `Check.promise` and `registry.metric_name`."""

from collections.abc import Callable
from typing import Any

from voirdire.checks.registry import SHARED_METRIC_NAMES, get_check, metric_name


class _Lookup:  # OLDNAME
    def __init__(self, get: Any) -> None:
        self.get: Callable[..., str] = get


PROMISES = _Lookup(lambda check, default: get_check(check).promise or default)  # OLDNAME
METRICS = SHARED_METRIC_NAMES  # OLDNAME
METRICS_IN = _Lookup(lambda key: metric_name(key[1], key[0]))  # OLDNAME
