"""Reading and writing rubrics, and applying one to a table's rows."""
