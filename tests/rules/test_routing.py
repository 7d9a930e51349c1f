from random import Random

import pytest
from msgspec.structs import replace

from pombo.domain.matching import Filter, TypePatterns, Values, identity
from pombo.rules.routing import wants_data, wants_type
from tests.support.world import sqlite_only


def passes(paths, data):
    return Filter(paths).match(Values(data))


@pytest.mark.parametrize(
    ("paths", "data", "expected"),
    [
        ({"labels": ["vip"]}, {"labels": ["new", "vip"]}, True),
        ({"labels": ["vip"]}, {"labels": ["new"]}, False),
        ({"labels": ["vip"]}, {"labels": [["new"], ["vip"]]}, True),
        ({"labels": ["vip"]}, {"labels": [{"vip": "vip"}]}, False),
        ({"labels": [None]}, {"labels": []}, False),
        ({"labels": [None]}, {"labels": [None]}, True),
        ({"n": [1]}, {"n": [True, "1"]}, False),
        ({"n": [1]}, {"n": [0, 1.0]}, True),
        ({"items.sku": ["b"]}, {"items": [{"sku": "a"}, 7, {}, {"sku": "b"}]}, True),
        ({"items.sku": ["b"]}, {"items": ["b", {"name": "b"}]}, False),
        ({"items.0": ["b"]}, {"items": ["b"]}, False),
        ({"sku": ["b"]}, [{"sku": "a"}, {"sku": "b"}], True),
        ({"items.a": [1], "items.b": [2]}, {"items": [{"a": 1}, {"b": 2}]}, True),
        ({"items.a": [1], "items.b": [2]}, {"items": [{"a": 1}, {"b": 3}]}, False),
    ],
)
def test_a_list_passes_if_any_item_does(paths, data, expected):
    assert passes(paths, data) is expected


def test_lists_can_be_nested_to_any_depth():
    nested = "vip"
    for _ in range(5000):
        nested = [nested]
    assert passes({"labels": ["vip"]}, {"labels": nested})


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        (0, -0.0, True),
        (0, False, False),
        (2**70, float(2**70), True),
        (2**53 + 1, float(2**53), False),
        (10**400, 10**400, True),
        (10**400, float("inf"), False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numbers_are_compared_exactly(one, other, equal):
    assert passes({"n": [one]}, {"n": other}) is equal


def test_integers_whose_hashes_collide_do_not_collide_in_a_filter():
    numbers = [n * (2**61 - 1) for n in range(1000)]
    assert len(set(map(hash, numbers))) == 1
    assert len({hash(identity(number)) for number in numbers}) == 1000


def test_a_long_list_is_read_once_for_any_number_of_paths():
    reads = []

    class Item(dict):
        def items(self):
            reads.append(self)
            return super().items()

        __contains__ = __getitem__ = get = None

    data = Values({"items": [Item({f"k{n}": n}) for n in range(1000)]})
    assert all(Filter({f"items.k{n}": [n]}).match(data) for n in range(1000))
    assert not any(Filter({f"items.other{n}": [n]}).match(data) for n in range(1000))
    assert len(reads) == 1000


def test_type_patterns_match_as_if_each_were_tried():
    random = Random(1)

    def word(shortest):
        return "".join(random.choices("a-.b", k=random.randint(shortest, 4)))

    for _ in range(2000):
        names, prefixes = [word(1) for _ in range(3)], [word(0) for _ in range(3)]
        patterns, name = TypePatterns([*names, *(f"{each}*" for each in prefixes)]), word(1)
        assert patterns.match(name) is (name in names or name.startswith(tuple(prefixes)))


@sqlite_only
async def test_an_endpoint_is_prepared_once_and_again_when_it_is_changed(world):
    await world.account()
    await world.endpoint(event_types=["a"], filter={"n": [1]})
    async with world.engine.locked("acme") as (_, locked):
        [before] = locked.endpoints.values()
    assert wants_type(before, "a") and wants_data(before, {"n": 1})
    assert before.data_filter is before.data_filter
    after = replace(before, event_types=["b"], filter={"n": [2]})
    assert not wants_type(after, "a") and not wants_data(after, {"n": 1})
