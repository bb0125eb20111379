"""Files in, tables out, and back."""

from voirdire.formats.loading import load
from voirdire.table.writing import check_writable, write_graders, write_table

__all__ = ["check_writable", "load", "write_graders", "write_table"]
