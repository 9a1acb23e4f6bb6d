"""Array work on all the cores of this process, where workers would take too long to start."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

# Each holds a task's arrays. Further cores go to their matrix products.
MOST_THREADS = 4


def on_threads[Task, Result](function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """In the tasks' order. They share the cores that BLAS would use, which idle between one task's products."""
    blas = ThreadpoolController().select(user_api="blas")
    cores = min((library["num_threads"] for library in blas.info()), default=1)
    threads = min(cores, len(tasks), MOST_THREADS)
    with blas.limit(limits=cores // threads), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, tasks, buffersize=2 * threads)
