import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { MessageStatus, Svix, Webhook } from "svix";

const [serverUrl, key, uid, receiver] = process.argv.slice(2);
const svix = new Svix(key, { serverUrl });

const app = await svix.application.create({ name: "Acme", uid, metadata: { plan: "pro" } });
assert.equal((await svix.application.getOrCreate({ name: "Other", uid })).id, app.id);
const endpoint = await svix.endpoint.create(app.id, { url: receiver, uid: "main", channels: ["eu"] });
assert.deepEqual((await svix.endpoint.patch(uid, "main", { description: "Main" })).channels, ["eu"]);
await assert.rejects(svix.endpoint.create(uid, { url: "ftp://127.0.0.1/" }), { code: 422 });

const message = { eventType: "invoice.paid", eventId: "inv-1", channels: ["eu"], payload: { total: 42 } };
const sent = await svix.message.create(uid, message);
await assert.rejects(svix.message.create(uid, message), { code: 409 });
console.log(sent.id);

const [id, timestamp, signature, body] = (await text(process.stdin)).split("\n");
const headers = { "svix-id": id, "svix-timestamp": timestamp, "svix-signature": signature };
const webhook = new Webhook((await svix.endpoint.getSecret(uid, "main")).key);
webhook.verify(body, headers);
assert.throws(() => webhook.verify(body.replace("42", "43"), headers));

assert.deepEqual((await svix.message.get(uid, "inv-1", { withContent: true })).payload, { total: 42 });
const listed = await svix.message.list(uid, { eventTypes: ["a", "invoice.paid"], after: app.createdAt });
assert.deepEqual(listed.data.map((each) => each.id), [sent.id]);
const [attempt] = (await svix.messageAttempt.listByMsg(uid, sent.id)).data;
assert.deepEqual([attempt.status, attempt.endpointId], [MessageStatus.Success, endpoint.id]);
const access = await svix.authentication.appPortalAccess(uid, {});
await new Svix(access.token, { serverUrl }).authentication.logout();
console.log("verified");
