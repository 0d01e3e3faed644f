import math
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.engine.simulation import Simulation
from tsbatch.engine.scheduler import QUANTUM

EXAMPLE = [1, 1, 1, 31, 5, 3, 7, 5, 7]

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
lengths = st.lists(st.integers(1, 25), min_size=1, max_size=8)
events = st.lists(
    st.one_of(
        st.tuples(st.just("add"), lengths),
        st.tuples(st.just("step"), st.integers(1, 6)),
        st.tuples(st.just("wait"), st.floats(0, 6)),
        st.tuples(st.just("cancel"), st.integers(0, 20)),
        st.tuples(st.just("flush"), st.none()),
    ),
    max_size=25,
)
spans = st.sampled_from([(1, 1), (1, 4), (3, 9), (1, 1000)])
interruptions = st.sampled_from([None, 1, 3])


@pytest.mark.parametrize("span", [(1, 1), (1, 5), (1, 1000)])
def test_the_reference_example_in_continuous_mode(span):
    simulation = Simulation("continuous", slots=4, span=span)
    requests = [simulation.add(length) for length in EXAMPLE]
    simulation.run()
    assert simulation.scheduler.stats.ticks == 31
    assert [dict(simulation.delivered)[r] for r in requests] == [1, 1, 1, 31, 6, 4, 8, 9, 13]
    picture = [
        "".join("ABCDEFGHI"[tick[slot]] for tick in simulation.ticks if slot in tick)
        for slot in range(4)
    ]
    assert picture == ["AEEEEEIIIIIII", "BFFFHHHHH", "CGGGGGGG", "D" * 31]


def test_the_reference_example_in_static_mode():
    simulation = Simulation("static", slots=4)
    requests = [simulation.add(length) for length in EXAMPLE]
    simulation.run()
    assert (simulation.scheduler.waiting, simulation.scheduler.idle_time()) == (1, math.inf)
    simulation.scheduler.flush()
    simulation.run()
    assert simulation.scheduler.stats.ticks == 45
    assert simulation.scheduler.stats.occupancy == 61 / 180
    assert [dict(simulation.delivered)[r] for r in requests] == [31] * 4 + [38] * 4 + [45]


@seeded
@given(
    mode=st.sampled_from(["static", "dynamic", "continuous"]),
    slots=st.integers(1, 5),
    span=spans,
    stop_after=interruptions,
    events=events,
)
def test_each_request_ends_once_with_its_own_sums(mode, slots, span, stop_after, events):
    simulation = Simulation(mode, slots, span=span, stop_after=stop_after)
    scheduler, requests, cancelled = simulation.scheduler, [], set()
    with patch("tsbatch.engine.scheduler.QUANTUM", 3):
        for event, value in [*events, ("flush", None)]:
            if event == "add":
                requests.append(simulation.add(*value))
            elif event == "step":
                for _ in range(value):
                    simulation.step()
            elif event == "wait":
                simulation.now += value
            elif event == "flush":
                scheduler.flush()
            elif value < len(requests):
                scheduler.cancel([requests[value]])
                cancelled.add(requests[value])
        simulation.run()

    assert Counter(request for request, _ in simulation.delivered) == Counter(requests)
    for request in set(requests) - cancelled:
        assert_array_equal(request.outputs[:, 0], simulation.expected[request])
    assert (scheduler.running, scheduler.waiting) == (0, 0)
    assert scheduler.stats.ticks == len(simulation.ticks)
    assert scheduler.stats.steps == sum(map(len, simulation.ticks))
    if not cancelled:
        assert scheduler.stats.steps == sum(len(request.outputs) for request in requests)


@seeded
@given(st.integers(1, 5), spans, interruptions, st.lists(lengths, min_size=1, max_size=5))
def test_no_slot_is_idle_while_work_waits(slots, span, stop_after, arrivals):
    simulation = Simulation("continuous", slots, span=span, stop_after=stop_after)
    arrived = []
    with patch("tsbatch.engine.scheduler.QUANTUM", 3):
        for job_lengths in arrivals:
            simulation.add(*job_lengths)
            arrived += [len(simulation.ticks)] * len(job_lengths)
            simulation.step()
        simulation.run()
    ended = [ticks[-1] for ticks in simulation.ticks_of_jobs()]
    for tick, busy in enumerate(simulation.ticks, 1):
        present = sum(arrival < tick <= end for arrival, end in zip(arrived, ended, strict=True))
        assert len(busy) == min(present, slots)


@seeded
@given(st.integers(0, 100), st.lists(st.integers(0, 9), max_size=5))
def test_the_dynamic_timer_starts_at_the_first_arrival(first, later):
    simulation = Simulation("dynamic", slots=8, max_wait=10)
    for delay in [0, *sorted(later)]:
        simulation.now = first + delay
        simulation.add(2)
        assert not simulation.step()
        assert simulation.scheduler.idle_time() == 10 - delay
    simulation.now = first + 10
    assert simulation.step()
    assert len(simulation.delivered) == 1 + len(later)


def test_a_full_dynamic_batch_starts_at_once_and_the_rest_keep_their_own_timer():
    simulation = Simulation("dynamic", slots=2, max_wait=10)
    simulation.add(1)
    simulation.now = 4
    simulation.add(1, 1)
    simulation.run()
    assert (len(simulation.ticks), simulation.scheduler.idle_time()) == (1, 10)


def test_the_dynamic_timer_forgets_a_cancelled_first_arrival():
    simulation = Simulation("dynamic", slots=4, max_wait=10)
    first = simulation.add(1)
    simulation.now = 3
    simulation.add(1)
    simulation.scheduler.cancel([first])
    assert simulation.scheduler.idle_time() == 10


def test_a_flush_does_not_hurry_later_arrivals():
    simulation = Simulation("static", slots=4)
    simulation.scheduler.flush()
    simulation.add(1)
    assert not simulation.step()


def test_cancelling_frees_the_slot_for_the_next_tick():
    simulation = Simulation("continuous", slots=1, span=(1, 5))
    long, short = simulation.add(100), simulation.add(2)
    simulation.step()
    simulation.scheduler.cancel([long])
    simulation.run()
    assert dict(simulation.delivered)[short] == 7


def test_cancelling_the_last_of_a_batch_delivers_the_others():
    simulation = Simulation("static", slots=2, span=(1, 5))
    long, short = simulation.add(100), simulation.add(2)
    simulation.step()
    simulation.scheduler.cancel([long])
    assert set(simulation.scheduler.collect()) == {long, short}


def test_a_short_request_does_not_wait_behind_a_large_one():
    simulation = Simulation("continuous", slots=4, span=(1, 10))
    simulation.add(*[10] * 1000)
    simulation.step()
    simulation.now = 2.0
    short = simulation.add(3)
    simulation.run()
    assert (dict(simulation.delivered)[short], short.started) == (13, 2.0)


def test_a_large_request_is_not_starved_by_a_stream_of_small_ones():
    simulation = Simulation("continuous", slots=1, span=(1, 1))
    large = simulation.add(*[1] * 10)
    for _ in range(60):
        if simulation.scheduler.waiting < 12:
            simulation.add(1)
        simulation.step()
    assert large in dict(simulation.delivered)


def test_long_series_that_hold_every_slot_are_preempted_for_a_short_one():
    simulation = Simulation("continuous", slots=2, span=(1, QUANTUM))
    long = simulation.add(*[5 * QUANTUM] * 3)
    simulation.step()
    short = simulation.add(3)
    simulation.run()
    assert dict(simulation.delivered)[short] == QUANTUM + 4
    assert_array_equal(long.outputs[:, 0], simulation.expected[long])


def test_a_request_never_preempts_its_own_series():
    simulation = Simulation("continuous", slots=1, span=(1, 50))
    simulation.add(3 * QUANTUM, 3 * QUANTUM)
    simulation.run()
    assert simulation.ticks_of_jobs()[0][-1] == 3 * QUANTUM


def test_a_backlog_of_requests_is_cleared_in_few_spans():
    simulation, spans = Simulation("continuous", slots=2, span=(2, 1000)), 0
    for _ in range(200):
        simulation.add(2)
    while simulation.step():
        spans += 1
    assert (len(simulation.delivered), len(simulation.ticks)) == (200, 200)
    assert spans < 10
