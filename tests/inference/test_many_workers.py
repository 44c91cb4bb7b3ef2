"""The machinery under many fits, on tasks that cost nothing."""

import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from bayescope import InputError
from bayescope.inference import many_workers
from bayescope.inference.many_workers import Failure, run_each

NUMBERS = {f"n{n}": n for n in range(8)}


@pytest.fixture
def eager(monkeypatch):
    """Local workers start for any amount of work."""
    monkeypatch.setattr(many_workers, "_STARTING_A_WORKER", -1)


@pytest.fixture(params=["default", "own pool"])
def processes(request, eager):
    if request.param == "default":
        yield None
    else:
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool


def test_an_input_that_kills_its_worker_loses_no_other(processes):
    results = run_each(lambda _, n: os._exit(1) if n == 2 else n * n, NUMBERS, processes, False)
    assert list(results) == list(NUMBERS)
    assert "worker died" in results.pop("n2").message
    assert results == {name: n * n for name, n in NUMBERS.items() if n != 2}


def test_a_worker_that_dies_once_loses_nothing(processes, tmp_path):
    def task(_, n):
        if n == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return n

    assert run_each(task, NUMBERS, processes, False) == NUMBERS
    assert (tmp_path / "died").exists()


def test_little_work_stays_in_this_process_and_errors_become_failures():
    results = run_each(lambda _, n: os.getpid() // n, {"one": 1, "zero": 0}, None, False)
    assert results["one"] == os.getpid()
    assert results["zero"].message.startswith("ZeroDivisionError")


def test_what_cannot_be_pickled_runs_here_unless_the_executor_was_chosen(eager):
    inputs = {"lock": threading.Lock(), "number": 1}
    results = run_each(lambda *_: os.getpid(), inputs, None, False)
    assert results["lock"] == os.getpid() != results["number"]
    with ThreadPoolExecutor(1) as pool:
        assert isinstance(run_each(lambda *_: 0, inputs, pool, False)["lock"], Failure)


def test_workers_use_one_blas_thread(processes):
    def task(*_):
        import scipy.linalg  # noqa: F401  (a library that a task loads late is limited too)

        return {library["num_threads"] for library in threadpool_info()}

    assert run_each(task, {"a": 1}, processes, False) == {"a": {1}}


def test_inputs_are_fetched_only_a_little_ahead_of_the_results(tmp_path):
    leads = []

    class Lazy(Mapping):
        def __iter__(self):
            return iter(range(50))

        def __len__(self):
            return 50

        def __getitem__(self, n):
            leads.append(n - len(list(tmp_path.iterdir())))
            return n

    with ThreadPoolExecutor(2) as pool:
        run_each(lambda name, _: (tmp_path / str(name)).touch(), Lazy(), pool, False)
    assert len(leads) == 50
    assert max(leads) <= 4


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os\n"
        "from bayescope.inference import many_workers\n"
        "many_workers._STARTING_A_WORKER = -1\n"
        "here = os.getpid()\n"
        "print(many_workers.run_each(lambda *_: os.getpid() != here, {'a': 1, 'b': 2}, None, False))\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("{'a': True, 'b': True}\n", "")


def test_workers_do_not_outlive_a_killed_coordinator():
    script = (
        "import os, time\n"
        "from bayescope.inference import many_workers\n"
        "many_workers._STARTING_A_WORKER = -1\n"
        "many_workers.run_each(lambda _, pid: (os.kill(pid, 9), time.sleep(600)), {'a': os.getpid()}, None, False)\n"
    )
    # The pipes close, and so the call returns, only when the worker has gone too.
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300).returncode == -9


def test_an_executor_is_required_to_be_one():
    with pytest.raises(InputError, match="get_executor"):
        run_each(print, NUMBERS, object(), False)
