import asyncio
import threading

import pytest

from proxy.policy import Limits
from proxy.server import lanes
from proxy.server.lanes import Lane


@pytest.fixture
async def lane():
    lane = Lane(threads=1)
    yield lane
    lane.close()


def start(lane, job):
    return asyncio.create_task(asyncio.wait_for(lane.run(job, Limits()), 30))


async def test_the_end_of_a_queue_waits_for_no_timer(lane, monkeypatch):
    monkeypatch.setattr(lanes, "COLLECT_SECONDS", 3600)
    assert await start(lane, lambda: "alone") == "alone"
    assert await asyncio.gather(*(start(lane, number.__neg__) for number in range(50))) == [*range(0, -50, -1)]


async def test_a_result_does_not_wait_for_a_slow_job_behind_it(lane):
    queued, finish = threading.Event(), threading.Event()
    quick, slow = start(lane, lambda: queued.wait(30)), start(lane, lambda: finish.wait(30))
    await asyncio.sleep(0.01)
    queued.set()

    assert await quick
    assert not slow.done()
    finish.set()
    assert await slow


async def test_the_job_of_a_caller_who_left_the_queue_never_runs(lane):
    finish, ran = threading.Event(), []
    first, left = start(lane, lambda: finish.wait(30)), start(lane, lambda: ran.append("left"))
    await asyncio.sleep(0.01)
    left.cancel()
    await asyncio.wait([left])
    finish.set()

    await asyncio.gather(first, start(lane, lambda: ran.append("stayed")))
    assert ran == ["stayed"]
