"""Giving Django's test database the outbox, which none of the application's migrations creates."""

from typing import Any
from urllib.parse import quote, urlencode

from django.db import connections
from django.db.models.signals import post_migrate
from django.test.runner import DiscoverRunner

from pombo.testing import migrate


def database_url(alias: str = "default") -> str:
    """The URL of one of Django's databases. During tests it is that of the test database."""
    settings = connections[alias].settings_dict
    options = {name.lower(): settings[name] for name in ("HOST", "PORT")}
    options |= {name: text for name, text in settings["OPTIONS"].items() if name.startswith("ssl")}
    login = ":".join(quote(settings[name] or "", safe="") for name in ("USER", "PASSWORD"))
    query = urlencode({name: value for name, value in options.items() if value})
    return f"postgresql://{login}@/{quote(settings['NAME'], safe='')}?{query}"


class Runner(DiscoverRunner):  # type: ignore[misc]
    """For the setting TEST_RUNNER."""

    def setup_databases(self, **options: Any) -> Any:
        migrated = set()

        def add_tables(using: str, **_: Any) -> None:
            if using not in migrated and connections[using].vendor == "postgresql":
                migrated.add(using)
                migrate(database_url(using))

        # The signal comes before `--parallel` copies the database, so the copies get the tables.
        post_migrate.connect(add_tables)
        try:
            return super().setup_databases(**options)
        finally:
            post_migrate.disconnect(add_tables)
