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
