import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from pombo.config import ConfigError, Settings, with_keys

KEY = "k" * 32


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def modes(*paths):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in paths}


def test_missing_keys_are_generated_once_for_the_owner_alone(data):
    first = with_keys(Settings(data_dir=str(data)))
    assert with_keys(Settings(data_dir=str(data))) == first
    assert first.api_key != first.secret_key
    assert (data / "api_key").read_text() == f"{first.api_key}\n"
    assert modes(data, *data.iterdir()) == {"data": 0o700, "api_key": 0o600, "secret_key": 0o600}


def test_racing_starts_agree_on_the_keys(data):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(with_keys, [Settings(data_dir=str(data))] * 8))
    assert len({(result.api_key, result.secret_key) for result in results}) == 1


def test_a_given_key_is_never_written(data):
    assert with_keys(Settings(data_dir=str(data), secret_key=KEY)).secret_key == KEY
    assert [path.name for path in data.iterdir()] == ["api_key"]


def test_no_new_secret_key_is_made_beside_an_existing_database(data):
    data.mkdir()
    (data / "pombo.db").touch()
    with pytest.raises(ConfigError, match="POMBO_SECRET_KEY"):
        with_keys(Settings(data_dir=str(data)))
    assert not (data / "secret_key").exists()


def test_a_key_file_restored_by_a_windows_editor_reads_the_same(data):
    data.mkdir()
    (data / "secret_key").write_bytes(f"\ufeff{KEY}\r\n".encode())
    assert with_keys(Settings(data_dir=str(data))).secret_key == KEY


def test_an_emptied_key_file_stops_the_start(data):
    data.mkdir()
    (data / "api_key").touch()
    with pytest.raises(ConfigError, match="api_key: a key needs 32 characters"):
        with_keys(Settings(data_dir=str(data)))


def test_a_data_directory_that_is_a_file_is_named(data):
    data.touch()
    with pytest.raises(ConfigError, match="data_dir: cannot use"):
        with_keys(Settings(data_dir=str(data)))


def test_postgresql_needs_both_keys(data):
    with pytest.raises(ConfigError, match="set POMBO_SECRET_KEY,"):
        with_keys(Settings(data_dir=str(data), database="postgres://127.0.0.1/d", api_key=KEY))
    assert not data.exists()
