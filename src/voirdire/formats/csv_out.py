from voirdire.table.writing import csv_text as csv_text  # noqa  # fmt: skip  # isort: skip  # SHIM
