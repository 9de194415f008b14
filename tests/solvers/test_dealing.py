"""Splitting a search among many workers loses nothing, and sends each the problem once."""

import os

import pytest

from benchmarks.speed.cluster import Simulation
from benchmarks.speed.instances import synthetic
from miqp_select import best_subset, workers
from miqp_select.options import Options


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ({"n": 200, "p": 80, "rho": 0.7, "snr": 0.3}, {"k": 20}),
        ({"n": 40, "p": 90}, {"k": 6}),
        ({"n": 150, "p": 60, "rho": 0.7, "snr": 0.3}, {"criterion": "aic"}),
    ],
)
def test_many_workers_find_the_same_models_as_one(recipe, options):
    data, cluster = synthetic(**recipe), Simulation(32)
    alone = best_subset(*data, n_best=5, n_jobs=1, **options)
    together = cluster.search(*data, n_best=5, **options)
    assert together.status == "optimal" and cluster.tasks > 1
    assert [fit.selected for fit in together.models] == [fit.selected for fit in alone.models]


class Traced:
    """Each copy that is sent arrives as different bytes."""

    def __reduce__(self):
        return os.urandom, (8,)


def test_a_worker_keeps_the_first_argument_of_a_bound_task():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp", "processes": False}
    with (
        distributed.Client(n_workers=1, threads_per_worker=1, **local) as client,
        workers.open_executor(Options.parse(client=client).settings) as executor,
    ):
        task = executor.bind(lambda copy, number: (copy, number), Traced())
        copies, numbers = zip(*(executor.submit(task, i).result() for i in range(4)), strict=True)
        assert numbers == (0, 1, 2, 3) and len(set(copies)) == 1 and isinstance(copies[0], bytes)
        workers._KEPT.clear()  # as after a restart
        assert executor.submit(task, 4).result()[0] not in copies
