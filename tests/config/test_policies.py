"""The default policy, and the keys that came with it."""

import pytest

from pombo.config import Settings
from pombo.domain.policy import resolve_policies
from pombo.domain.times import HOUR
from pombo.store import StoreError, migrate
from tests.support.world import World


def derived(**keys):
    return resolve_policies({"own": {"extends": "standard", **keys}})["own"]


def test_the_default_policy_is_standard():
    assert Settings().default_policy == "standard"


def test_disable_after_takes_a_duration_or_never():
    assert derived(disable_after="36h").disable_after == 36 * HOUR
    assert derived(disable_after="Never").disable_after is None


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("disable_after", "0s"),
        ("disable_after", False),
        ("on_edit", "drop"),
        ("on_unsafe_address", "send"),
        ("catch_up", "perhaps"),
        ("name", "other"),
    ],
)
def test_a_bad_value_is_refused_by_its_key(key, value):
    with pytest.raises(ValueError, match=rf"^policies\.own\.{key}: "):
        derived(**{key: value})


def test_the_policy_for_notices_never_stops_an_endpoint():
    policy = resolve_policies({})["notices"]
    assert {policy.action(status) for status in range(300, 600)} == {"retry"}
    assert (policy.on_unsafe_address, policy.disable_after) == ("retry", None)


def test_a_configuration_with_its_own_standard_is_told_what_to_do():
    with pytest.raises(ValueError, match=r"^policies\.standard: .* rename it own_standard"):
        Settings(policies={"standard": {"extends": "strict"}})


async def test_accounts_keep_a_standard_of_the_operators_own(tmp_path, database, monkeypatch):
    scripts = migrate.migrations()
    [renaming] = [script for script in scripts if "own_standard" in script]
    scripts.remove(renaming)
    monkeypatch.setattr(migrate, "migrations", lambda: scripts)
    async with World(tmp_path, database) as world:
        await world.account(policy="standard")
        await world.account("other", policy="strict")
        await world.crash()

        scripts.append(renaming)
        with pytest.raises(StoreError, match=r"policies\.own_standard .* acme"):
            await world.open()
        await world.open(policies={"own_standard": {"extends": "strict"}})
        await world.account("new")
        policies = {each["id"]: each["policy"] for each in await world.pages("/v1/accounts")}
        assert policies == {"acme": "own_standard", "other": "strict", "new": "standard"}
