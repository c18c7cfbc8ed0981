import { request } from "node:http";
import { bump, create, item, order } from "../support/events.js";
import { type Started, until, type Workspace } from "../support/workspace.js";

export const TOKEN = "a-token-for-the-tests";

/** The first address that a command prints or logs. */
export function addressOf(started: Started) {
  return until("it serves", () => {
    const { stdout, stderr } = started.output;
    if (!started.isRunning()) throw new Error(`It has ended: ${stderr}`);
    return /http:\/\/[^"\s]+(?=["\n])/.exec(stdout + stderr)?.[0];
  });
}

/** Unlike fetch, sends the path and any header just as given. */
export function send(url: string, path: string, { method = "GET", headers = {}, body = "" } = {}) {
  return new Promise<{ status?: number; headers: object; text: string }>((resolve, reject) => {
    const sent = request(url, { method, path, headers, agent: false }, async (response) => {
      const text = Buffer.concat(await response.toArray()).toString();
      resolve({ status: response.statusCode, headers: response.headers, text });
    });
    sent.on("error", reject).end(body);
  });
}

/** Calls the API as the page does. */
export async function call(url: string, path: string, body?: object, token = TOKEN) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const { status, text } = await send(url, `/api/v1/${path}`, options);
  return { status, ...JSON.parse(text) };
}

/** Tenant north has one order. An unmapped store holds an order, its item and its bump. */
export async function withHeldStore(place: Workspace, store = "new-store") {
  await place.map({ "old-store": "north" });
  place.append([
    create("orders", order("order-1", "old-store")),
    create("orders", order("order-2", store, { note: "no onions" })),
    create("items", item("item-2", "order-2")),
    create("item_bumps", bump("bump-2", "item-2")),
  ]);
  await place.ok("run", "--once");
  return place;
}

/** Registers the tenants cust_0 and so on, each with the store store-0 and so on. `api` posts a body to a path. */
export async function registerMany(api, count: number) {
  for (let first = 0; first < count; first += 1000) {
    const all = Array.from({ length: Math.min(1000, count - first) }, (_, at) => first + at);
    const tenants = all.map((at) => ({ tenant_id: `cust_${at}`, tenant_database: `db_cust_${at}` }));
    const owner = (at) => ({ company_id: "co", tenant_id: `cust_${at}` });
    const mappings = all.map((at) => ({
      source: "kds",
      source_account_id: "many",
      store_guid: `store-${at}`,
      ...owner(at),
    }));
    const answer = await api("mappings", { tenants, mappings });
    if (answer.status !== 200) throw new Error(answer.error);
  }
}
