"""The size of a maximum bipartite matching, with a bit for each pair.

scipy's takes five bytes for each edge, and two rubrics of near-identical lines have an edge for every pair.
"""

from collections.abc import Sequence

import numpy as np

from voirdire.stats.estimate import Bools


def bit_rows(allowed: Bools) -> list[int]:
    """Return each row as an integer, whose bit n is the row's column n."""
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(allowed, 1, bitorder="little")]


def most_pairs(rows: Sequence[int]) -> int:
    """Return how many of these `bit_rows` can each get one of their columns, with none given twice."""
    holder: dict[int, int] = {}
    waiting = [row for row, allowed in enumerate(rows) if allowed]
    free = everything = (1 << max(rows, default=0).bit_length()) - 1
    while True:
        # The searches of a round share `unseen`, so a round visits each column once.
        unseen, left = everything, []
        for start in waiting:
            path = [start]
            taken: list[int] = []
            while path:
                # A free column ends the search, and a held one passes it on to the row that holds it.
                vacant = rows[path[-1]] & free
                choices = vacant or rows[path[-1]] & unseen
                if not choices:
                    path.pop()
                    del taken[-1:]
                    continue
                taken.append(choices.bit_length() - 1)
                unseen ^= 1 << taken[-1]
                if vacant:
                    free ^= 1 << taken[-1]
                    holder.update(zip(taken, path, strict=True))
                    break
                path.append(holder[taken[-1]])
            else:
                left.append(start)
        if len(left) == len(waiting):
            return len(holder)
        waiting = left
