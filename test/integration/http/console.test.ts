import { existsSync, rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { saveRegistryReport } from "../../../src/state/registry-report.js";
import { control } from "../../cli/support.js";
import { addressOf, TOKEN, withHeldStore } from "../../http/support.js";
import { JOINT_TABLES, jointRows, member } from "../../route/joint.js";
import { create, KDS_TABLES, order } from "../../support/events.js";
import { until, workspace } from "../../support/workspace.js";

const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';
let browser: Browser;

beforeAll(async () => {
  const executablePath = process.env.PATH.split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
    .find(existsSync);
  if (executablePath === undefined) throw new Error("These tests need chromium on the PATH.");
  const args = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
  ];
  browser = await chromium.launch({ executablePath, args });
});
afterAll(() => browser?.close());

/** Opens a command's link. The test fails on a script error, a breach of the policy, or a request elsewhere. */
async function open(started, viewport = { width: 1280, height: 800 }) {
  const link = await addressOf(started);
  const page = await browser.newPage({ viewport });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Failed to load resource/.test(message.text()) || faults.push(message.text()));
  page.on("request", (request) => {
    const { origin, search } = new URL(request.url());
    if (origin !== new URL(link).origin || /token/.test(search)) faults.push(request.url());
  });
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(link);
  return page;
}

const see = (page, text) => page.getByText(text).first().waitFor();
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();

async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await press(page, "Open the console");
}

async function chainOf(page, length) {
  const steps = page.locator(".chain li");
  await until("the chain is drawn", async () => (await steps.count()) === length);
  return (await steps.allInnerTexts()).map((text) => text.replace(/\s+/g, " "));
}

test("goes from a root cause to a record and its parents, maps the store, and sees it drain", async () => {
  const place = await withHeldStore(workspace());
  const page = await open(place.start("console"));
  await see(page, "Pipeline not running");
  expect(page.url()).not.toContain("token");
  await follow(page, "3 events");
  await page.getByRole("row", { name: "bump-2" }).getByRole("link").click();
  expect(JSON.parse(await page.locator("pre").innerText()).after.bump_guid).toBe("bump-2");
  await follow(page, "item_bumps bump-2");
  expect(await chainOf(page, 4)).toEqual([
    "item_bumps bump-2 parked",
    "items item-2 parked",
    "orders order-2 quarantined",
    "store new-store not mapped",
  ]);

  await press(page, "Map store");
  const [tenant, company] = ["Tenant", "Company"].map((name) => page.getByLabel(name, { exact: true }));
  expect(await tenant.inputValue()).toBe("");
  await tenant.fill("nort");
  await company.fill("other");
  await press(page, "Preview");
  await see(page, "would be in two companies");
  await company.fill("co");
  await press(page, "Preview");
  await see(page, "It is new, and has no database");
  await press(page, "Back");
  await tenant.fill("north");
  await press(page, "Preview");
  await see(page, "Releases 3 held events");
  await page.getByRole("button", { name: "Confirm mapping" }).dispatchEvent("click", { detail: 2 });
  expect(await place.json("mappings", "list")).toHaveLength(1);
  await press(page, "Confirm mapping");
  await see(page, "Released 3 events, and north is loaded.");
  await press(page, "Close");
  expect((await chainOf(page, 5)).slice(-2)).toEqual(["store new-store mapped", "tenant north loaded"]);
  expect(await place.json("query", "north", "select bump_guid from item_bumps")).toEqual([{ bump_guid: "bump-2" }]);

  await place.ok("mappings", "ignore", "kds", "new-store");
  await follow(page, "new-store");
  await see(page, "ignored");
  await page.getByLabel("Show history").check();
  await page.getByRole("row", { name: /new-store.*north.*active/ }).waitFor();
  expect(await page.getByRole("row", { name: "new-store" }).count()).toBe(2);
});

test("fills in a tenant's company only while that tenant is named", async () => {
  const place = await withHeldStore(workspace());
  await place.map({ theirs: "cust_30" }, { account: "other", company: "company_30" });
  const page = await open(place.start("console"));
  await press(page, "Map store");
  const [tenant, company] = ["Tenant", "Company"].map((name) => page.getByLabel(name, { exact: true }));
  await tenant.pressSequentially("cust_30");
  expect(await company.inputValue()).toBe("company_30");
  await tenant.pressSequentially("1");
  expect(await company.inputValue()).toBe("");

  await tenant.fill("north");
  await press(page, "Preview");
  await press(page, "Back");
  await tenant.fill("north2");
  expect(await company.inputValue()).toBe("");

  await company.fill("typed_first");
  await tenant.clear();
  await tenant.pressSequentially("cust_301");
  expect(await company.inputValue()).toBe("typed_first");
});

test("marks a new mapping in the lake, and says so if it cannot", async () => {
  const place = await withHeldStore(workspace());
  rmSync(place.path("data/lake/control"), { recursive: true });
  place.write("data/lake/control", "in the way");
  const page = await open(place.start("console"));
  await press(page, "Map store");
  await page.getByLabel("Tenant", { exact: true }).fill("north");
  await press(page, "Preview");
  await press(page, "Confirm mapping");
  await see(page, "its mark is not in the lake");
});

test("asks for the token, follows a running pipeline, and says when it is gone", async () => {
  const token = `${TOKEN} é€`;
  const place = await withHeldStore(workspace({ http: { port: 0, token } }));
  place.write("data/warehouses/db_north.duckdb", "damaged");
  const run = place.start("run");
  const page = await open(run);
  await signIn(page, "a wrong one");
  await see(page, "That token is wrong");
  expect(await page.locator("body").innerText()).not.toContain("north");
  await signIn(page, token);
  await see(page, "Pipeline running");
  place.append(Array.from({ length: 60 }, (_, at) => create("orders", order(`more-${at}`, "new-store"))));
  await page.getByRole("img", { name: /The peak is [1-9]/ }).waitFor();
  await follow(page, "63 events");
  await follow(page, "Later events →");
  await see(page, "more-59");
  expect(await page.locator("tbody tr").count()).toBe(13);

  await press(page, "Map store");
  await page.getByLabel("Tenant", { exact: true }).fill("north");
  await press(page, "Preview");
  await press(page, "Confirm mapping");
  await see(page, "Released, but north is blocked.");
  await press(page, "Close");
  await follow(page, "Tenants");
  await page.getByRole("row", { name: /north failing .*damaged/ }).waitFor();
  await follow(page, "north");
  await press(page, "Retry now");
  await see(page, "The retry is recorded");
  await place.ok("rebuild", "north");
  await see(page, "Everything is loaded");

  await run.stop();
  await see(page, "What you see is out of date");
});

test("shows markup in the data as text, and fits a narrow window", async () => {
  const place = await withHeldStore(workspace(), MARKUP);
  place.append([create("orders", order(MARKUP, MARKUP))]);
  await place.ok("run", "--once");
  const page = await open(place.start("console"), { width: 375, height: 700 });
  const check = async (selector) => {
    await page.locator(selector, { hasText: MARKUP }).first().waitFor();
    expect(await page.locator("main img, main b, dialog img, dialog b").count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
  };
  await check(".groups");
  await follow(page, "4 events");
  await check("td");
  await page.getByRole("row", { name: "bold" }).getByRole("link").click();
  await check(".facts");
  await follow(page, `orders ${MARKUP}`);
  await check(".chain");
  await press(page, "Map store");
  await check("dialog");
  await page.getByLabel("Tenant", { exact: true }).fill("north");
  await press(page, "Preview");
  await press(page, "Confirm mapping");
  await see(page, "Released 4 events");
  await press(page, "Close");
  await follow(page, "Mappings");
  await check("td");
});

test("says what to do when there is nothing yet, and finds a key of two columns", async () => {
  const place = workspace({ tables: { ...KDS_TABLES, lines: { key: ["order_id", "line"], store: "store_guid" } } });
  const page = await open(place.start("console"));
  for (const text of ["Nothing has run yet", "Nothing is held", "No tenants"]) await see(page, text);
  await follow(page, "Mappings");
  await see(page, "No mappings");
  await follow(page, "Find a row");
  await page.getByLabel("Table").selectOption("lines");
  await page.getByLabel("order_id").fill("1041");
  await page.getByLabel("line", { exact: true }).fill("2");
  await press(page, "Find");
  await see(page, "No such row");

  await place.map({ store: "north" });
  place.append([create("lines", { order_id: 1041, line: 2, store_guid: "store" })]);
  await place.ok("run", "--once");
  await press(page, "Find");
  expect(await chainOf(page, 3)).toEqual(['lines ["1041","2"] routed', "store store mapped", "tenant north loaded"]);
});

test("shows schema drift on the overview, as text, until it is dismissed", async () => {
  const place = await withHeldStore(workspace());
  place.append([create("orders", order("drifted", "north", { [MARKUP]: 1 }))]);
  await place.ok("run", "--once");
  const page = await open(place.start("console"));
  const report = page.getByText(`column ${MARKUP} of orders`);
  await report.waitFor();
  await see(page, "tenant-cdc sources dismiss-drift kds orders");
  await place.ok("sources", "dismiss-drift", "kds", "orders");
  await place.ok("run", "--once");
  await report.waitFor({ state: "detached" });
});

test("draws a path to each owner of a claimed row, as text, and says why another has none", async () => {
  const place = workspace({ tables: JOINT_TABLES });
  const many = Array.from({ length: 23 }, (_, at) => `s${at}`);
  await place.map({
    north: "t1",
    north2: "t1",
    south: "t2",
    ...Object.fromEntries(many.map((store) => [store, "t2"])),
  });
  place.append([
    ...jointRows(),
    create("members", member(MARKUP, "north2", "u-north-south")),
    ...many.map((store) => create("members", member(store, store, "u-north"))),
  ]);
  await place.ok("run", "--once");
  const page = await open(place.start("console"));
  await follow(page, "Find a row");
  const find = async (table, key) => {
    await page.getByLabel("Table").selectOption(table);
    await page.getByLabel("id", { exact: true }).fill(key);
    await press(page, "Find");
  };
  await find("avatars", "a-north-south");
  expect(await chainOf(page, 11)).toEqual([
    ...["avatars a-north-south routed", "users u-north-south routed"],
    ...["claimed by members m-north-3 routed", "store north mapped", "tenant t1 loaded"],
    ...[`claimed by members ${MARKUP} routed`, "store north2 mapped", "tenant t1 loaded"],
    ...["claimed by members m-south routed", "store south mapped", "tenant t2 loaded"],
  ]);
  await see(page, "Store south: 1 open claim");
  await follow(page, "m-south");
  expect(await chainOf(page, 3)).toEqual(["members m-south routed", "store south mapped", "tenant t2 loaded"]);

  await find("users", "u-north");
  await see(page, "And 4 more owners.");
  await find("countries", "nz");
  await see(page, "Store north: shared with the account");
  await find("replies", "r-secret");
  expect(await chainOf(page, 2)).toEqual(["replies r-secret ignored", "notes n-secret filtered"]);
  await see(page, "its ancestor notes n-secret fails");
});

test("the overview shows a failed registry query and a refused row, as text", async () => {
  const space = workspace();
  const rows = [{ row: MARKUP, outcome: "refused", reason: "tenant_id is blank." }] as const;
  const report = { error: "registry.url: cannot connect.", refused: 7, overruled: 0, rows };
  await control(space, ({ state }) => saveRegistryReport(state, report));
  const page = await open(space.start("console", "--port", "0"));
  for (const text of [report.error, MARKUP, rows[0].reason, "7 are refused in all"]) await see(page, text);
  expect(await page.locator("main img").count()).toBe(0);
});
