"""Read files and frames into a `Table`.

`containers` turn bytes into cells, `columns` give the cells their roles, `tools` read other programs' logs,
and `rubrics` read and write rubrics. `loading` joins them.
"""

from voirdire.formats.loading import input_info, load, read_rubric
from voirdire.table.writing import check_writable, write_graders, write_table

__all__ = ["check_writable", "input_info", "load", "read_rubric", "write_graders", "write_table"]
