"""`label`: labelling a random sample of rows, in a browser or in a spreadsheet."""

# `Run` calls `label_step`, so `start`, which needs a `Run`, is not imported here.
from voirdire.commands.label.advice import label_step

__all__ = ["label_step"]
