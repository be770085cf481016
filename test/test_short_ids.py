import numpy as np
import pytest

from panogs_ros import InputError
from panogs_ros.export import short_ids
from panogs_ros.export.short_ids import ShortIds


def test_ids_that_fit_are_kept_and_the_rest_take_free_numbers_for_good():
    ids = ShortIds({1, 2, 65535, 65536, 65537})
    assert ids.shorten("a", np.array([65537, 0, 65535, 65537])).tolist() == [3, 0, 65535, 3]
    assert ids.shorten("b", np.array([1, 2, 65536])).tolist() == [1, 2, 4]
    assert ids.shorten("c", np.array([65536, 65537])).tolist() == [4, 3]
    assert ids.changes == [("a", 3, 65537), ("b", 4, 65536)]


def test_a_drive_past_more_things_than_there_are_numbers_keeps_each_track_whole():
    ids, numbers = ShortIds(range(1, 70_001)), np.zeros(70_001, int)
    for first in range(1, 68_002, 1000):
        seen = np.arange(first, first + 2000)
        short = ids.shorten(str(first), seen)
        assert ((numbers[seen] == 0) | (numbers[seen] == short)).all()
        assert len(set(short)) == len(seen) and 0 < short.min() <= short.max() <= 0xFFFF
        numbers[seen] = short
    assert (numbers[:65536] == np.arange(65536)).all()


def test_the_table_gives_back_every_id_however_crowded(monkeypatch):
    monkeypatch.setattr(short_ids, "LARGEST", 8)
    ids, random = ShortIds(range(1, 21)), np.random.default_rng(0)
    for scan in range(300):
        seen = random.choice(21, random.integers(0, 9))
        short, table = ids.shorten(str(scan), seen), {number: one for _, number, one in ids.changes}
        assert [table.get(number, number) for number in short.tolist()] == seen.tolist()
        assert (short[seen <= 8] == seen[seen <= 8]).all() and (short <= 8).all()
    with pytest.raises(InputError, match="over 8 instances"):
        ids.shorten("full", np.arange(1, 10))
