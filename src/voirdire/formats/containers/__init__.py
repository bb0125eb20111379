"""From bytes to cells: CSV, workbooks, JSON, Parquet and frames."""
