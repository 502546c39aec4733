"""Runs tasks on several threads, and hands their results on in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """As `map`, also in which error comes first. It reads only a few items ahead, so the memory stays flat."""
    if threads == 1:
        yield from map(function, items)
        return
    pool, remaining = ThreadPoolExecutor(threads), iter(items)
    running: deque[Future[Result]] = deque()
    try:
        while True:
            try:
                running.append(pool.submit(function, next(remaining)))
            except StopIteration:
                break
            except Exception as error:
                running.append(Future())
                running[-1].set_exception(error)
                break
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
