from typing import Any


def decided(check: str, *rest: Any) -> dict[str, Any]:  # OLDNAME: CHECK.decided(...)
    from voirdire.checks.registry import get_check

    return get_check(check).decided(*rest)


from voirdire.checks.builders import FEWEST_TO_TUNE as FEWEST_TO_TUNE  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import tune_step as tune_command  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import metrics_of as metrics_of  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import no_verdicts as no_verdicts  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import examples_of as examples_of  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import sample_items as sample_items  # noqa  # fmt: skip  # isort: skip  # SHIM
