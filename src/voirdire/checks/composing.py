from voirdire.checks.builders import FEWEST_TO_TUNE as FEWEST_TO_TUNE  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import tune_step as tune_command  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import metrics_of as metrics_of  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import decided as decided  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import no_verdicts as no_verdicts  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import examples_of as examples_of  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import sample_items as sample_items  # noqa  # fmt: skip  # isort: skip  # SHIM
