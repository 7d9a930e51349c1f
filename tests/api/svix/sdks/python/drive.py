import sys

import pytest
from svix import api
from svix.api.errors.http_error import HttpError
from svix.api.errors.http_validation_error import HTTPValidationError
from svix.webhooks import Webhook, WebhookVerificationError

server, key, uid, receiver = sys.argv[1:]
svix = api.Svix(key, api.SvixOptions(server_url=server))

app = svix.application.create(api.ApplicationIn(name="Acme", uid=uid, metadata={"plan": "pro"}))
assert svix.application.get_or_create(api.ApplicationIn(name="Other", uid=uid)).id == app.id
svix.event_type.create(api.EventTypeIn(name=f"{uid}.paid", description="Paid", schemas={"1": {}}))
assert f"{uid}.paid" in [each.name for each in svix.event_type.list().data]
new = api.EndpointIn(url=receiver, uid="main", channels=["eu"], event_types=[f"{uid}.paid"])
endpoint = svix.endpoint.create(app.id, new)
assert svix.endpoint.patch(uid, "main", api.EndpointPatch(description="Main")).channels == ["eu"]
with pytest.raises(HTTPValidationError):
    svix.endpoint.create(uid, api.EndpointIn(url="ftp://127.0.0.1/"))

message = api.MessageIn(
    event_type=f"{uid}.paid", event_id="inv-1", channels=["eu"], tags=["a"], payload={"total": 42}
)
sent = svix.message.create(uid, message)
with pytest.raises(HttpError) as repeat:
    svix.message.create(uid, message)
assert (repeat.value.status_code, repeat.value.code) == (409, "conflict")
print(sent.id, flush=True)

headers = {name: input() for name in ("svix-id", "svix-timestamp", "svix-signature")}
body, webhook = input(), Webhook(svix.endpoint.get_secret(uid, "main").key)
webhook.verify(body, headers)
with pytest.raises(WebhookVerificationError):
    webhook.verify(body.replace("42", "43"), headers)

assert svix.message.get(uid, "inv-1", api.MessageGetOptions(with_content=True)).payload["total"]
assert [each.id for each in svix.message.list(uid, api.MessageListOptions(tag="a")).data] == [
    sent.id
]
[attempt] = svix.message_attempt.list_by_msg(uid, sent.id).data
assert (attempt.status, attempt.endpoint_id) == (api.MessageStatus.SUCCESS, endpoint.id)
assert svix.message_attempt.list_by_endpoint(uid, "main").data[0].id == attempt.id
assert svix.message_attempt.list_attempted_messages(uid, "main").data[0].id == sent.id
assert svix.message_attempt.list_attempted_destinations(uid, sent.id).data[0].uid == "main"
assert svix.endpoint.get_stats(uid, "main").success == 1
assert svix.endpoint.recover(uid, "main", api.RecoverIn(since=app.created_at)).id
access = svix.authentication.app_portal_access(uid, api.AppPortalAccessIn())
api.Svix(access.token, api.SvixOptions(server_url=server)).authentication.logout()
print("verified")
