"""Chunks are grouped into few tasks of equal effort."""

import numpy as np
import pytest

from hwwbell.processors.scheduling.groups import group_ends, grouped, mapped


@pytest.mark.parametrize("seed", range(20))
def test_groups_hold_everything_and_none_is_much_larger_than_its_share(seed):
    random = np.random.default_rng(seed)
    efforts = np.repeat(random.choice([1, 5, 60], 6), random.integers(1, 300, 6))
    count, longest = random.integers(1, 100), random.choice([32, len(efforts)])
    groups = np.split(efforts, group_ends(efforts.tolist(), count, longest))
    assert not len(groups.pop()) and all(0 < len(group) <= longest for group in groups)
    share = efforts.sum() / count
    assert all(len(group) == 1 or group.sum() <= share + efforts.max() for group in groups)
    assert len(groups) <= count + 1 + len(efforts) // longest


def test_many_chunks_are_few_tasks_and_stay_in_order(client):
    items = list(range(-1000, 0))
    groups = grouped(client, items)
    assert len(groups) == 48 and [item for group in groups for item in group] == items
    assert mapped(client, abs, items) == list(range(1000, 0, -1)) and not mapped(client, abs, [])
