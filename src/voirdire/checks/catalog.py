"""Stand-ins for `registry.audit_checks` and `registry.get_check`."""

from collections import UserDict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voirdire.checks.base import Check


class _Catalog(UserDict[str, Any]):  # OLDNAME
    def __init__(self) -> None:
        pass

    @property
    def data(self) -> dict[str, Any]:  # type: ignore[override]
        from voirdire.checks.registry import audit_checks

        return {check.id: check for check in audit_checks()}


CATALOG = _Catalog()  # OLDNAME


def about(check: str) -> "Check":  # OLDNAME
    from voirdire.checks.registry import get_check

    return get_check(check)


from voirdire.checks.settings import Settings as Settings  # noqa  # fmt: skip  # isort: skip  # SHIM
