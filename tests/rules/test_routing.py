from types import SimpleNamespace

import pytest

from pombo.rules.routing import wants_data


def passes(paths, data):
    return wants_data(SimpleNamespace(filter=paths), data)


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
