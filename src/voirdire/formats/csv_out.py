from voirdire.table.writing import csv_text as csv_text  # fmt: skip  # isort: skip  # SHIM
