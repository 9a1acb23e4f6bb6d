"""How much work goes into one task."""

from collections.abc import Callable, Iterable, Iterator, Sequence

# In multiples of the smallest. Larger batches spare the scheduler and the disk, but a kill loses more.
LARGEST_BATCH = 4
TASKS_LEFT_PER_THREAD = 4
# A scheduler's load grows with the tasks that end in a second, so on a large cluster each one takes longer.
TASKS_PER_SECOND = 25
LONGEST_TASK_SECONDS = 30
# Costs are estimates, and a stretch of cheap items must not lead to one huge batch of dear ones.
MOST_GROWTH = 25
# The client holds the items of every task that is out.
MOST_ITEMS = 1000
# The weight that earlier batches keep in the pace, each time one ends.
MEMORY = 0.99


class Batches[Item]:
    """They grow with the cluster, and shrink as the `total` cost runs out, so that the workers finish together.

    The smallest costs `least`. Neighbours stay in one batch while `together` gives the same for them.
    """

    def __init__(
        self,
        items: Iterable[Item],
        total: float,
        least: float,
        threads: Callable[[], int],
        cost: Callable[[Item], float] = lambda item: 1,
        together: Callable[[Item], object] | None = None,
    ) -> None:
        self._items, self._left, self._least = items, total, least
        self._threads, self._cost, self._together = threads, cost, together
        self._timed_cost = self._timed_seconds = 0.0

    def __iter__(self) -> Iterator[list[Item]]:
        batch: list[Item] = []
        held, size = 0.0, self._size()
        for item in self._items:
            is_full = held >= size or len(batch) >= MOST_ITEMS
            if is_full and not (self._together and self._together(item) == self._together(batch[-1])):
                self._left -= held
                yield batch
                batch, held, size = [], 0.0, self._size()
            batch.append(item)
            held += self._cost(item)
        if batch:
            yield batch

    def took(self, batch: Sequence[Item], seconds: float) -> None:
        """Learn the workers' pace from a finished batch."""
        self._timed_cost = MEMORY * self._timed_cost + sum(map(self._cost, batch))
        self._timed_seconds = MEMORY * self._timed_seconds + seconds

    def _size(self) -> float:
        threads, largest = self._threads(), LARGEST_BATCH * self._least
        if self._timed_seconds:
            seconds = min(threads / TASKS_PER_SECOND, LONGEST_TASK_SECONDS)
            largest = min(max(seconds * self._timed_cost / self._timed_seconds, largest), MOST_GROWTH * largest)
        share = self._left / (TASKS_LEFT_PER_THREAD * threads)
        return min(max(share, largest / LARGEST_BATCH), largest)
