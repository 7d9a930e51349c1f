from datetime import UTC, datetime

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from msgspec.structs import replace

from pombo.domain.certificates import expiry, normalize
from pombo.domain.refusal import Refusal
from pombo.domain.times import from_datetime
from pombo.models import Tls
from tests.support.certificates import client_tls, pem, private_authority

CHILD = private_authority().create_child_ca()
TLS = client_tls(issuer=CHILD, ca=private_authority())


def written(key, form=serialization.PrivateFormat.PKCS8, passphrase=None):
    locked = passphrase and serialization.BestAvailableEncryption(passphrase)
    encoded = key.private_bytes(
        serialization.Encoding.PEM, form, locked or serialization.NoEncryption()
    )
    return encoded.decode()


KEY = serialization.load_pem_private_key(TLS.key.encode(), None)
OLD_FORM = serialization.PrivateFormat.TraditionalOpenSSL


@pytest.mark.parametrize(
    "pasted",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " "),
        lambda text: text.replace("\n", "\\n"),
        lambda text: "Bag Attributes\n    localKeyID: 01\n" + text.replace("\n", "\n  "),
    ],
)
def test_pem_is_read_as_people_paste_it(pasted):
    assert normalize(Tls(*map(pasted, (TLS.certificate, TLS.key, TLS.ca)))) == normalize(TLS)


def test_one_file_in_any_order_can_be_both_and_its_key_is_kept_only_as_the_key():
    leaf = TLS.certificate.removesuffix(pem(CHILD.cert_pem))
    both = pem(CHILD.cert_pem) + TLS.key + leaf
    saved = normalize(Tls(both, both, TLS.ca + TLS.key))
    assert saved == normalize(TLS)
    assert "PRIVATE" not in saved.certificate + saved.ca


def test_an_rsa_key_is_accepted():
    given = client_tls(key_type=trustme.KeyType.RSA)
    assert normalize(given).certificate == given.certificate


@pytest.mark.parametrize(
    ("field", "value", "case"),
    [
        ("key", None, "tls_pair"),
        ("certificate", None, "tls_pair"),
        ("certificate", TLS.key, "tls_not_certificate"),
        ("certificate", TLS.certificate[:200], "tls_not_certificate"),
        ("ca", TLS.ca[:100] + TLS.ca[140:], "tls_not_certificate"),
        ("ca", "/etc/ssl/ca.pem", "tls_not_certificate"),
        ("key", TLS.certificate, "tls_not_key"),
        ("key", client_tls().key, "tls_other_key"),
        ("key", written(KEY, passphrase=b"word"), "tls_encrypted_key"),
        ("key", written(KEY, OLD_FORM, b"word"), "tls_encrypted_key"),
        ("key", written(rsa.generate_private_key(65537, 1024)), "tls_key_type"),
    ],
    ids=lambda value: value if value and value.isidentifier() else "",
)
def test_a_fault_names_its_field_and_quotes_nothing(field, value, case):
    with pytest.raises(Refusal) as raised:
        normalize(replace(TLS, **{field: value}))
    assert raised.value.case == case
    assert raised.value.detail.startswith(f"`tls.{field}`")
    assert len(raised.value.detail) < 120


def test_the_expiry_is_the_first_of_the_chain_or_the_last_of_the_authorities():
    years = {year: datetime(year, 1, 1, tzinfo=UTC) for year in (2031, 2032, 2033)}
    issued = {year: client_tls(not_after=end).certificate for year, end in years.items()}
    authorities = issued[2031] + issued[2032]
    assert expiry(Tls(issued[2033] + issued[2031])) == from_datetime(years[2031])
    assert expiry(Tls(issued[2033], ca=authorities)) == from_datetime(years[2032])
