"""Going on from a sheet of the same sample, so that nobody labels a row twice."""

from voirdire.commands.label.sample import Sample
from voirdire.table.scale import Scale
from voirdire.table.table import Table


def earlier_labels(table: Table, sample: Sample, annotator: str | None) -> dict[int, str]:
    """The table's labels by place, if all are this annotator's and are the start of this sample."""
    labels = table.labels
    if labels["label_probability"].null_count() or labels["annotator"].ne_missing(annotator).any():
        return {}
    places = sample.cases.select("case", "scale").with_row_index("place")
    rows = places.join(labels.select("case", "label"), on="case", maintain_order="left")
    # Some rows may have been left blank, but the labels of another seed would lie all over the order.
    if rows.is_empty() or 2 * rows.height <= rows["place"][-1]:
        return {}
    return {
        place: str(Scale.parse(scale).show(label))
        for place, scale, label in rows.select("place", "scale", "label").iter_rows()
    }
