"""A customer's private authority, and the `tls` blocks and servers that use it."""

import ssl
from functools import cache

import trustme

from pombo.models import Tls
from tests.support.receiver import certificate


@cache
def private_authority():
    return trustme.CA()


def pem(blob):
    return blob.bytes().decode()


def client_tls(name="client", issuer=None, ca=None, **options):
    """A block with a new client certificate. `ca` is the authority to trust, if any."""
    issued = (issuer or private_authority()).issue_cert(f"{name}.test", common_name=name, **options)
    chain = "".join(map(pem, issued.cert_chain_pems))
    return Tls(chain, pem(issued.private_key_pem), ca and pem(ca.cert_pem))


def asking_for_certificates(mode=ssl.CERT_REQUIRED, **options):
    """A server's TLS context that accepts the private authority's clients."""
    context = certificate(**options)
    private_authority().configure_trust(context)
    context.verify_mode = mode
    return context
