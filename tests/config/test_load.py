import pytest

from pombo.config import ConfigError, Settings, load_settings
from pombo.domain.policy import UNLIMITED
from pombo.domain.times import DAY, MILLISECOND, SECOND
from tests.support.receiver import write_ca_file

POSTGRESQL = "postgresql://127.0.0.1/pombo"
FILE = """
default_policy = "enterprise"   # Padrão
environments = ["live", "test"]
public_url = "https://hooks.example.com/"

[network]
allow = ["127.0.0.0/8"]

[retention]
bodies = "2d"

[policies.enterprise]
extends = "strict"
schedule = ["500ms", "30s"]
daily_attempts = "unlimited"
responses = { "404" = "retry" }
"""


@pytest.fixture
def load(tmp_path):
    def load(text="", environ=None, **flags):
        path = tmp_path / "pombo.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(flags, path, environ or {})

    return load


def fault(call, *args, **kwargs):
    with pytest.raises(ConfigError) as caught:
        call(*args, **kwargs)
    return str(caught.value)


def test_nothing_given_means_the_defaults():
    assert load_settings({"port": None}, None, {}) == Settings()


def test_a_file_sets_every_kind_of_value(load):
    settings = load(FILE)
    policy = settings.all_policies[settings.default_policy]
    assert settings.environments == ("live", "test")
    assert settings.public_url == "https://hooks.example.com"
    assert settings.retention.bodies_us == 2 * DAY
    assert policy.schedule == [500 * MILLISECOND, 30 * SECOND]
    assert (policy.daily_attempts, policy.action(404)) == (UNLIMITED, "retry")


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load("\ufeff" + FILE.replace("\n", "\r\n")) == load(FILE)


def test_flags_win_over_variables_and_variables_over_the_file(load):
    text = 'port = 1\nhost = "::1"\nenvironments = ["file"]'
    settings = load(text, {"POMBO_PORT": "2", "POMBO_HOST": "localhost"}, port=3)
    assert (settings.port, settings.host, settings.environments) == (3, "localhost", ("file",))


def test_a_nested_variable_leaves_the_rest_of_its_table(load):
    environ = {
        "POMBO_NETWORK__ALLOW_HTTP": "True",
        "POMBO_POLICIES__ENTERPRISE__SCHEDULE": "1s, 2s",
        "POMBO_POLICIES__ENTERPRISE__RESPONSES": '{"409": "pause"}',
    }
    settings = load(FILE, environ)
    policy = settings.all_policies["enterprise"]
    assert (settings.network.allow, settings.network.allow_http) == (("127.0.0.0/8",), True)
    assert policy.schedule == [SECOND, 2 * SECOND]
    assert (policy.action(404), policy.action(409)) == ("retry", "pause")


@pytest.mark.parametrize("text", ["127.0.0.0/8, ::1/128,", '["127.0.0.0/8", "::1/128"]'])
def test_a_list_in_a_variable_is_comma_separated_or_json(load, text):
    assert load("", {"POMBO_NETWORK__ALLOW": text}).network.allow == ("127.0.0.0/8", "::1/128")


@pytest.mark.parametrize("key", ["[" + "a,b" * 11, "1" * 32, "{" * 32])
def test_a_key_is_text_whatever_it_looks_like(load, key):
    assert load("", {"POMBO_API_KEY": key}).api_key == key


def test_empty_and_unrelated_variables_are_ignored(load):
    environ = {
        "POMBO_URL": "x",
        "POMBO_DATABASE": "",
        "POMBO_PORT": "tcp://127.0.0.1:1",
        "DEV": "1",
    }
    assert load("", environ) == Settings()


def test_paths_are_relative_to_the_file_that_a_variable_names(tmp_path):
    ca_file = write_ca_file(tmp_path)
    (tmp_path / "logo.svg").touch()
    path = tmp_path / "pombo.toml"
    path.write_text('data_dir = "d"\nnetwork.ca_file = "test-ca.pem"\nportal.logo = "logo.svg"')
    settings = load_settings({}, None, {"POMBO_CONFIG": str(path)})
    assert settings.network.ca_file == ca_file
    assert settings.portal.logo == str(tmp_path / "logo.svg")
    assert settings.data_dir == str(tmp_path / "d")


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("prot = 1", "prot: unknown key; did you mean port?"),
        ("[Network]\nallow = []", "Network: unknown key; did you mean network?"),
        ("[retention]\nzzz = 1", "retention.zzz: unknown key; the keys here are bodies, history"),
        ("port = 70000", "port: "),
        ("network = 1", "network: "),
        ("environments = []", "environments: "),
        ("environments = ['a', '']", "environments: "),
        ("default_policy = 'gone'", "default_policy: "),
        ("database = 'mysql://h/d'", "database: "),
        ("public_url = 'hooks.example.com'", "public_url: "),
        ("network.allow = ['10.0.0.1/8']", "network.allow: "),
        ("network.ca_file = 'absent.pem'", "network.ca_file: "),
        ("network.ca_file = 'pombo.toml'", "network.ca_file: "),
        ("portal.accent = 'red'", "portal.accent: write a colour"),
        ("portal.name = ''", "portal.name: it cannot be empty"),
        ("[signatures.old]\nvalue = '{signature}'", "signatures.old.header: it is required"),
        ("'a - at `$.port`' = 1", "a - at `$.port`: unknown key"),
        ("retention.bodies = '" + "1" * 1_000_000 + "d'", "retention.bodies: write a duration"),
        ("portal.logo = 'absent.png'", "portal.logo: "),
        ("portal.frame_ancestors = ['a; script-src *']", "portal.frame_ancestors: "),
        ("retention.bodies = 'soon'", "retention.bodies: "),
        ("retention.bodies = '31d'", "retention.history: "),
        ("policies.a = 1", "policies.a: "),
        ("[policies.a]", "policies.a.extends: "),
        ("[policies.A-1]\nextends = 'strict'\nschedule = ['25h']", "policies.A-1.schedule: "),
        ("[policies.a]\nextends = 'strict'\nretries = 3", "policies.a.retries: unknown key"),
        ("[signatures.old]\nheader = 'X-S'\nencoding = 'rot13'", "signatures.old.encoding: "),
        ("[signatures.old]\nheader = 'X-S'\nsigned = 'x'", "signatures.old.signed: "),
        ("[signatures.old]\nheader = 'X-S'\nvalu = 'x'", "signatures.old.valu: unknown key"),
        ("port = ", "it is not valid TOML"),
        ("a = " + "[" * 5000, "it is not valid TOML"),
        (FILE.encode("utf-16"), "it is not UTF-8"),
        ("#" * (2**20 + 1), "a configuration file can be 1 MiB at most"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_a_fault_names_the_file_and_the_key(load, tmp_path, text, start):
    assert fault(load, text).startswith(f"{tmp_path / 'pombo.toml'}: {start}")


def test_a_missing_file_is_named():
    assert fault(load_settings, {}, "absent.toml", {}) == "absent.toml: No such file or directory"


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("POMBO_PORT", "eighty", "port"),
        ("POMBO_NETWORK__ALLOW", "[nope", "network.allow"),
        ("POMBO_NETWROK__ALLOW", "::1/128", "netwrok"),
        ("POMBO_POLICIES__ENTERPRISE__JITTER", "2", "policies.enterprise.jitter"),
        ("POMBO_API_KEY", "CANARY", "api_key"),
        ("POMBO_DATABASE", "mysql://u:CANARY@h/d", "database"),
        ("POMBO_NETWORK__PROXY", "socks5://u:CANARY@h", "network.proxy"),
    ],
)
def test_a_fault_names_the_variable_and_quotes_no_secret(load, name, text, key):
    message = fault(load, FILE, {name: text})
    assert message.startswith(f"{name}: {key}: ")
    assert "CANARY" not in message


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "LocalHost"])
def test_dev_adds_http_and_loopback_to_what_is_allowed(load, host):
    network = load("network.allow = ['10.0.0.0/8']", dev=True, host=host).network
    assert network.allow == ("10.0.0.0/8", "127.0.0.0/8", "::1/128")
    assert network.allow_http


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "h.test"])
def test_dev_listens_on_loopback_only(load, host):
    assert fault(load, dev=True, host=host).startswith("--host: host: --dev listens on loopback")


@pytest.mark.parametrize("flags", [{"workers": 2}, {"role": "api"}, {"role": "worker"}])
def test_more_than_one_process_needs_postgresql(load, flags):
    assert "needs PostgreSQL" in fault(load, **flags)
    assert load(database=POSTGRESQL, **flags) == Settings(database=POSTGRESQL, **flags)


def test_a_secret_can_come_from_a_file_as_an_editor_saves_it(tmp_path):
    (path := tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + b"k" * 32 + b"\r\n")
    from_file = {"POMBO_SECRET_KEY_FILE": str(path)}
    assert load_settings({}, None, from_file).secret_key == "k" * 32
    with pytest.raises(ConfigError, match="POMBO_SECRET_KEY is set too"):
        load_settings({}, None, from_file | {"POMBO_SECRET_KEY": "j" * 32})
    with pytest.raises(ConfigError, match="POMBO_API_KEY_FILE: absent: No such file"):
        load_settings({}, None, {"POMBO_API_KEY_FILE": "absent"})
    with pytest.raises(ConfigError, match="old_secret_key: set secret_key too"):
        load_settings({}, None, {"POMBO_OLD_SECRET_KEY_FILE": str(path)})


def test_only_a_node_that_may_have_a_balancer_delays_its_stop_by_default():
    def delay_s(**flags):
        return load_settings(flags, None, {}).shutdown_delay_s

    shared = {"database": "postgresql://db/app"}
    assert delay_s(**shared) == delay_s(**shared, role="api") == 5
    assert delay_s() == delay_s(**shared, role="worker") == delay_s(**shared, dev=True) == 0
    assert (delay_s(shutdown_delay="2s"), delay_s(**shared, shutdown_delay="0s")) == (2, 0)
    with pytest.raises(ConfigError, match="--shutdown-delay: shutdown_delay"):
        delay_s(shutdown_delay="soon")
