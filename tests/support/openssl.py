"""A private authority as people really make one, without the extensions that RFC 5280 asks for."""

import ssl
import subprocess


def plain_authority(directory):
    """The authority's file, and a server's TLS context for 127.0.0.1 that it has signed."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (directory / "names").write_text("subjectAltName=IP:127.0.0.1")
    for command in [
        f"req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req {key} -subj /CN=server -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -extfile names -out server.pem",
    ]:
        subprocess.run(
            ["openssl", *command.split()], cwd=directory, check=True, capture_output=True
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "server.pem", directory / "server.key")
    return str(directory / "ca.pem"), context
