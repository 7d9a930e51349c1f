// A webhook receiver. Run it with: npm install && WEBHOOK_SECRET=whsec_... node receiver.js
// It reads the `data` envelope: {"id", "type", "timestamp", "data"}.

import { createServer } from "node:http";
import { Webhook } from "standardwebhooks";

const MAX_BODY_BYTES = 2 * 1024 * 1024;
const verifier = new Webhook(process.env.WEBHOOK_SECRET);

// In memory, to keep this short. In an application, insert the id into a table with a unique key,
// in the same transaction as the work.
const handlings = new Map();
const invoices = new Map();

async function handle({ type, data }) {
  if (type === "invoice.created") {
    invoices.set(data.id, 0);
  } else if (type === "invoice.paid") {
    if (!invoices.has(data.id)) throw new Error("The payment came before its invoice.");
    invoices.set(data.id, invoices.get(data.id) + data.cents);
  }
}

async function handleOnce(id, event) {
  // A duplicate that comes while the first is being handled shares its outcome.
  if (!handlings.has(id)) handlings.set(id, handle(event));
  try {
    await handlings.get(id);
  } catch (error) {
    handlings.delete(id); // Not seen after all, so that the retry is handled.
    throw error;
  }
}

async function readBody(request) {
  const chunks = [];
  let size = 0;
  for await (const chunk of request) {
    size += chunk.length;
    if (size > MAX_BODY_BYTES) throw new Error("The body is too large.");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function receive(request, response) {
  let event;
  try {
    // The signature covers the exact bytes, so verify the body before anything parses it.
    event = verifier.verify(await readBody(request), request.headers);
    const challenge = request.headers["webhook-challenge"];
    if (challenge) {
      const answer = verifier.endpointVerificationResponse(challenge);
      response.setHeader("webhook-challenge-response", answer);
    }
  } catch {
    return response.writeHead(400).end();
  }
  try {
    // A test, or an example of an event type, is answered but not acted on.
    const isTest = request.headers["pombo-test"] === "true";
    if (!isTest) await handleOnce(request.headers["webhook-id"], event);
    response.writeHead(204).end();
  } catch (error) {
    console.error(error);
    response.writeHead(500).end();
  }
}

const server = createServer((request, response) => {
  const route = `${request.method} ${request.url}`;
  if (route === "POST /webhooks") receive(request, response);
  else if (route === "GET /invoices") response.end(JSON.stringify(Object.fromEntries(invoices)));
  else response.writeHead(404).end();
});

server.listen(process.env.PORT ?? 9000, "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}/webhooks`);
});
