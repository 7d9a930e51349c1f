import subprocess
import sys

import pytest

from pombo.testing import RecordingReceiver, Service, migrate


def test_a_receiver_records_each_attempt_and_says_when_too_few_came():
    policies = {"eager": {"extends": "standard", "schedule": ["10ms"]}}
    with (
        Service(default_policy="eager", policies=policies) as service,
        RecordingReceiver(service.client) as receiver,
    ):
        endpoint = receiver.subscribe("acme")
        assert service.client.test_endpoint("acme", endpoint.id).state == "delivered"
        receiver.status = 500
        event = service.client.publish("acme", "order.paid", 1)
        assert [each.id for each in receiver.wait_for(2, timeout_s=30)] == [event.id] * 2
        with pytest.raises(AssertionError, match="2 of 3 webhooks"):
            receiver.wait_for(3, timeout_s=0)


def test_bad_settings_are_reported_with_their_cause():
    with pytest.raises(RuntimeError, match="default_policy"), Service(default_policy="none"):
        pass
    with pytest.raises(RuntimeError, match="postgresql://"):
        migrate("sqlite:///test.db")


@pytest.mark.slow
def test_a_django_password_that_is_not_set_is_left_empty():
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": "a/b", "USER": "me"}
    program = f"""
from django.conf import settings
settings.configure(DATABASES={{"default": {database | {"PASSWORD": None, "PORT": 5433}}}})
from pombo.testing.django import database_url
print(database_url())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "postgresql://me:@/a%2Fb?port=5433\n"
