from tests.support.using import account, endpoint, pombo, receiver, service  # noqa: F401
