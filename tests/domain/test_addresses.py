from ipaddress import ip_address

import pytest

from pombo.domain.addresses import Network, classify, is_safe

VERDICTS = {
    "public": "8.8.8.8 100.128.0.1 172.32.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808",
    "loopback": "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1",
    "private": "10.0.0.1 172.31.0.1 192.168.1.1 fd00::1 fec0::1 "
    "::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::",
    "link_local": "169.254.0.7 fe80::1 fe80::1%eth0",
    "cgnat": "100.64.0.1 100.127.255.255",
    "multicast": "224.0.0.1 ff02::1",
    "reserved": "0.0.0.0 192.0.0.8 192.0.2.1 198.19.0.1 240.0.0.1 255.255.255.255 :: ::10.0.0.1 "
    "::ffff:0.0.0.0 ::ffff:0:a00:1 64:ff9b:1::1 100::1 2001::1 2001:db8::1 3fff::1 5f00::1",
}


@pytest.mark.parametrize(
    ("address", "verdict"),
    [(address, verdict) for verdict, row in VERDICTS.items() for address in row.split()],
)
def test_only_public_unicast_addresses_are_safe(address, verdict):
    assert classify(ip_address(address)) == verdict
    assert is_safe(ip_address(address), Network()) == (verdict == "public")


@pytest.mark.parametrize(
    ("address", "safe"),
    [
        ("10.1.2.3", True),
        ("::ffff:10.1.2.3", True),
        ("::1", True),
        ("10.2.0.1", False),
        ("64:ff9b::10.1.2.3", False),
    ],
)
def test_allow_exempts_its_ranges_and_nothing_else(address, safe):
    assert is_safe(ip_address(address), Network(allow=("10.1.0.0/16", "::1"))) == safe


@pytest.mark.parametrize("cidr", ["", "localhost", "10.0.0.0/33", "10.0.0.1/8"])
def test_a_bad_range_names_its_key(cidr):
    with pytest.raises(ValueError, match="`allow`"):
        Network(allow=(cidr,))


@pytest.mark.parametrize(
    "proxy", ["", "p.test:3128", "socks5://p.test", "https://u:CANARY@p.test", "http://p.test/x"]
)
def test_a_bad_proxy_names_its_key_and_not_its_password(proxy):
    with pytest.raises(ValueError, match="`proxy`") as raised:
        Network(proxy=proxy)
    assert "CANARY" not in str(raised.value)
