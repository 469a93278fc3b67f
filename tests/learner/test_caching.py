"""Values that are derived when they are first asked for."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sedem_stream.caching import cached_property


@pytest.mark.parametrize("is_shared", [False, True])
def test_no_thread_waits_for_another_and_each_instance_keeps_one_value(is_shared):
    both_are_deriving = threading.Barrier(2, timeout=30)

    class Part:
        @cached_property
        def derived(self):
            both_are_deriving.wait()
            return object()

    parts = [Part()] * 2 if is_shared else [Part(), Part()]
    with ThreadPoolExecutor(2) as threads:
        values = list(threads.map(lambda part: part.derived, parts))
    assert values == [part.derived for part in parts]
