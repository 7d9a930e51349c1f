// Publishes through a client whose types are generated from the server's /openapi.json.

import { randomUUID } from "node:crypto";
import createClient from "openapi-fetch";
import type { paths } from "./api.js";

const pombo = createClient<paths>({
  baseUrl: process.env.POMBO_URL,
  headers: { Authorization: `Bearer ${process.env.POMBO_API_KEY}` },
});
const params = { path: { account: "acme" } };

const account = await pombo.PUT("/v1/accounts/{account}", { params, body: { name: "Acme" } });
if (account.error) throw new Error(`${account.error.code}: ${account.error.detail}`);

const { data: event, error } = await pombo.POST("/v1/accounts/{account}/events", {
  params,
  // With a key, a request that got no answer is safe to send again.
  body: { type: "invoice.paid", data: { id: "in_1", cents: 4200 }, idempotency_key: randomUUID() },
});
if (error) throw new Error(`${error.code}: ${error.detail}`);

console.log(event.id);
