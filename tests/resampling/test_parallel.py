"""How many threads a run takes."""

import threading

import joblib
import pytest
import sklearn.cluster  # noqa: F401  (it loads OpenMP)
from threadpoolctl import threadpool_info, threadpool_limits

from longstab.resampling.scheduler import map_tasks


def threads_used(n_jobs=None):
    return set(map_tasks(lambda task: threading.current_thread(), range(8), n_jobs))


def test_joblib_s_setting_is_the_default_and_an_argument_overrides_it():
    here = {threading.current_thread()}
    with joblib.parallel_config(n_jobs=1):
        assert threads_used() == here
        assert not threads_used(2) & here
    with joblib.parallel_config(n_jobs=3):
        together = threading.Barrier(3, timeout=60)
        assert sorted(map_tasks(lambda task: together.wait(), range(3))) == [0, 1, 2]
    with joblib.parallel_config(prefer="threads"):
        assert (threads_used() == here) == (joblib.cpu_count() == 1)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_task_s_libraries_have_one_thread_and_the_caller_keeps_its_own(n_jobs):
    def limits(task=None):
        return [pool["num_threads"] for pool in threadpool_info()]

    with threadpool_limits(2):
        before = limits()
        assert list(map_tasks(limits, range(4), n_jobs)) == [[1] * len(before)] * 4
        assert limits() == before
