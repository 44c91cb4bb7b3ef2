"""The conditions that the engine computes under."""

from __future__ import annotations

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_process_wide = ExitStack()
_users = 0


@contextmanager
def quietly() -> Iterator[None]:
    """No library's warnings or log lines, and BLAS on one thread.

    The engine probes densities at extremes on purpose and reports what matters as findings. Its threads are chains and
    batches, which BLAS's own would compete with, and whose number would change the rounding.
    """
    global _users
    # These settings belong to the process, so with several threads the first one in sets them and the last one resets.
    with _lock:
        if not _users:
            _process_wide.enter_context(warnings.catch_warnings(action="ignore"))
            _process_wide.enter_context(_libraries().limit(limits=1, user_api="blas"))
            for logger in map(logging.getLogger, ("pymc", "pytensor", "better_optimize")):
                _process_wide.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
        _users += 1
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _process_wide.close()


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()
