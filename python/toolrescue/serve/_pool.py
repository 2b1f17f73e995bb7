"""Counts the cells of the pool. A token takes one, which several slots may hold."""

from collections import Counter, defaultdict
from collections.abc import Iterable


class Pool:
    def __init__(self, size: int, shares_cells: bool) -> None:
        self.size = size
        self.free = size
        self._shares_cells = shares_cells
        self._next_cell = 0
        self._cells: defaultdict[int, list[int]] = defaultdict(list)
        self._copies: Counter[int] = Counter()
        """For each cell that several slots hold, how many do so beside the first."""

    def grow(self, slot: int, count: int) -> None:
        self._cells[slot] += range(self._next_cell, self._next_cell + count)
        self._next_cell += count
        self.free -= count

    def copy(self, source: int, target: int, length: int) -> None:
        self.cut(target, 0)
        if self._shares_cells:
            self._cells[target] = self._cells[source][:length]
            self._copies.update(self._cells[target])
        else:
            self.grow(target, length)

    def cut(self, slot: int, length: int) -> None:
        for cell in self._cells[slot][length:]:
            copies = self._copies.pop(cell, 0)
            if copies == 0:
                self.free += 1
            elif copies > 1:
                self._copies[cell] = copies - 1
        del self._cells[slot][length:]

    def used_by(self, slots: Iterable[int], source: int, length: int) -> int:
        """Return how many cells the slots would use together with a copy of `length` tokens of `source`."""
        used = set().union(*(self._cells[slot] for slot in slots))
        if not self._shares_cells:
            return len(used) + length
        return len(used.union(self._cells[source][:length]))
