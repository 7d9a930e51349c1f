import base64
import hmac
import time

import pytest
import stripe
from standardwebhooks import Webhook

from pombo.domain.refusal import Refusal
from pombo.domain.signatures import SignatureScheme, check_secret, new_secret


@pytest.mark.parametrize("size", [24, 25, 26, 32, 64, 75])
def test_an_accepted_secret_is_the_same_key_to_the_library_padded_or_not(size):
    key = bytes(range(180, 180 + size))
    for secret in new_secret(key), new_secret(key).rstrip("="):
        check_secret(secret)
        proofs = {Webhook(form).endpoint_verification_response("c") for form in (secret, key)}
        assert len(proofs) == 1


@pytest.mark.parametrize(
    "secret",
    [
        "",
        "A" * 32,
        new_secret(bytes(23)),
        new_secret(bytes(76)),
        new_secret(bytes(32)) + "\n",
        "whsec_" + "A" * 33,
        "whsec_" + "-" * 32,
    ],
)
def test_any_other_secret_is_refused(secret):
    with pytest.raises(Refusal, match="24 to 75 bytes"):
        check_secret(secret)


def test_stripes_verifier_accepts_a_scheme_declared_its_way():
    scheme = SignatureScheme(
        header="Stripe-Signature", signed="{timestamp}.{body}", value="t={timestamp},v1={signature}"
    )
    body = '{"note":"ação {id} {timestamp} {body}"}'
    header = scheme.sign("whsec_old", "evt_1", int(time.time()), body.encode())["Stripe-Signature"]
    assert stripe.WebhookSignature.verify_header(body, header, "whsec_old", tolerance=300)
    with pytest.raises(stripe.SignatureVerificationError):
        stripe.WebhookSignature.verify_header(body, header, "whsec_other", tolerance=300)


def test_a_github_style_header():
    scheme = SignatureScheme(header="X-Hub-Signature-256", value="sha256={signature}")
    expected = hmac.new("chave é".encode(), b"{}", "sha256").hexdigest()
    assert scheme.sign("chave é", "evt_1", 7, b"{}") == {
        "X-Hub-Signature-256": f"sha256={expected}"
    }


@pytest.mark.parametrize("algorithm", ["sha1", "sha512"])
def test_base64_with_the_id_and_a_timestamp_header(algorithm):
    scheme = SignatureScheme("X-S", "{id}\n{body}", "{id} {signature}", "base64", algorithm, "X-T")
    expected = base64.b64encode(hmac.digest(b"k", b"evt_1\n{}", algorithm)).decode()
    assert scheme.sign("k", "evt_1", 7, b"{}") == {"X-S": f"evt_1 {expected}", "X-T": "7"}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("header", "Webhook-Signature"),
        ("header", "a b"),
        ("timestamp_header", "Host"),
        ("timestamp_header", "x-sig"),
        ("signed", "{timestamp}"),
        ("signed", "{time}.{body}"),
        ("value", "sha256="),
        ("value", "{signature}{body}"),
        ("value", "{signature}\r\n"),
    ],
)
def test_a_bad_scheme_names_its_key(key, value):
    with pytest.raises(ValueError, match=f"^`{key}`"):
        SignatureScheme(**{"header": "X-Sig", key: value})
