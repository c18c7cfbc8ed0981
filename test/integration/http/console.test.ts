import { rmSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { saveRegistryReport } from "../../../src/state/registry-report.js";
import { control } from "../../cli/support.js";
import { addressOf, call, registerMany, TOKEN, withHeldStore } from "../../http/support.js";
import { JOINT_TABLES, jointRows, member } from "../../route/joint.js";
import { startPostgres } from "../../servers/postgres.js";
import { freePort } from "../../servers/process.js";
import { bump, create, item, KDS_TABLES, order } from "../../support/events.js";
import { until, Workspace, workspace } from "../../support/workspace.js";
import { App } from "../direct/support.js";
import {
  button,
  expectTexts,
  field,
  focused,
  follow,
  go,
  overflows,
  PHONE,
  press,
  see,
  signIn,
  useBrowser,
} from "./browser.js";

const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';
const READER = "a-token-that-only-reads";
// It has no port, with which neither command used to start.
const http = { token: TOKEN, tokens: { dashboard: { token: READER } } };
const open = useBrowser();
const linkOf = (url: string, token = TOKEN) => `${url}#token=${token}`;

async function preview(page, tenant) {
  await field(page, "Tenant").fill(tenant);
  await expect.poll(() => field(page, "Company").inputValue(), { timeout: 30_000 }).not.toBe("");
  await press(page, "Preview");
}

async function confirm(page, name, done) {
  await press(page, name);
  await see(page, done);
  await press(page, "Close");
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

describe("with no pipeline running", () => {
  const place = new Workspace({
    http,
    tables: { ...KDS_TABLES, lines: { key: ["order_id", "line"], store: "store_guid" } },
  });
  let url: string;
  const api = (path, body?) => call(url, path, body);
  const openAt = async (hash, viewport?) => {
    const page = await open(linkOf(url), viewport);
    await see(page, "Pipeline stopped");
    await go(page, hash);
    return page;
  };
  const held = (store) => `#/held?search=${store}`;

  beforeAll(async () => {
    await place.map({ "old-store": "north", sold: "north", two: "cust_2", twenty: "cust_20" });
    const inAccount = (name, store) => create("orders", order(`of-${store}`, store), { name });
    place.append([
      create("orders", order("order-1", "old-store")),
      create("lines", { order_id: 1041, line: 2, store_guid: "old-store" }),
      create("orders", order("order-2", "new-store")),
      create("items", item("item-2", "order-2")),
      create("item_bumps", bump("bump-2", "item-2")),
      create("orders", order(MARKUP, MARKUP)),
      ...["for-a-newcomer", "for-nobody", "watched", "junk", "junk"].map((store, at) =>
        create("orders", order(`${store}-${at}`, store)),
      ),
      ...["tab-one", "tab-two"].map((store) => inAccount("new-account", store)),
      ...Array.from({ length: 230 }, (_, at) => inAccount("crowd", `crowd-${at}`)),
      ...Array.from({ length: 60 }, (_, at) => create("orders", order(`long-${at}`, "long"))),
      create("orders", order("drifted", "old-store", { [MARKUP]: 1 })),
    ]);
    await place.ok("run", "--once");
    const rows = [{ row: MARKUP, outcome: "refused", reason: "tenant_id is blank." }] as const;
    url = await addressOf(place.start("console"));
    await control(place, ({ state }) =>
      saveRegistryReport(state, { error: "cannot connect.", refused: 7, overruled: 0, rows }),
    );
  });
  afterAll(() => place.remove());

  test("shows markup in the data as text, and each page fits a phone", async () => {
    const page = await openAt("#/", PHONE);
    const check = async (selector) => {
      await page.locator(selector, { hasText: MARKUP }).first().waitFor();
      expect(await page.locator("main img, main b").count()).toBe(0);
      expect(await overflows(page)).toBe(false);
    };
    for (const text of ["cannot connect.", "7 are refused in all", "sources dismiss-drift kds"]) await see(page, text);
    await check(".notice");
    await go(page, held("bold"));
    await check(".groups");
    await follow(page, "1 event");
    await check("td");
    await page.locator("td a").click();
    await check(".facts");
    await follow(page, `orders ${MARKUP}`);
    await check(".chain");
    await press(page, "Map store");
    await check("dialog");
    await page.goBack();
    await follow(page, "Tenants");
    await see(page, "cust_20");
    expect(await overflows(page)).toBe(false);
  });

  test("goes from a root cause to an event, its cure and its parents, maps the store, and sees it drain", async () => {
    const page = await openAt(held("new-store"));
    expect(page.url()).not.toContain("token");
    await follow(page, "3 events");
    await page.getByRole("row", { name: "bump-2" }).getByRole("link").click();
    expect(JSON.parse(await page.locator("pre").innerText()).after.bump_guid).toBe("bump-2");
    await see(page, "tenant-cdc mappings ignore kds new-store --account acme");
    await follow(page, "item_bumps bump-2");
    const chain = [
      "item_bumps bump-2 parked",
      "items item-2 parked",
      "orders order-2 quarantined",
      "store new-store not mapped",
    ];
    await expectTexts(page, ".chain li").toEqual(chain);

    await press(page, "Map store");
    const [tenant, company] = [field(page, "Tenant"), field(page, "Company")];
    await tenant.fill("cust_2");
    await expect.poll(() => company.inputValue(), { timeout: 30_000 }).toBe("co");
    await tenant.pressSequentially("1");
    expect(await company.inputValue()).toBe("");
    await company.fill("other");
    await field(page, "Database").fill("elsewhere");
    await press(page, "Preview");
    await see(page, "would be in two companies");
    await press(page, "Back");
    await tenant.fill("north");
    await field(page, "Database").waitFor({ state: "detached" });
    await press(page, "Preview");
    await see(page, "Releases 3 held events");
    await button(page, "Confirm mapping").dispatchEvent("click", { detail: 2 });
    expect((await api("mappings?store=new-store")).total).toBe(0);
    await confirm(page, "Confirm mapping", "Released 3 events, and north is loaded.");
    await expectTexts(page, ".chain li:nth-last-child(-n+2)").toEqual([
      "store new-store mapped",
      "tenant north loaded",
    ]);
    // The button that opened the dialog has gone, so the focus is on the card that held it.
    expect(await focused(page)).toMatch(/^Source kds/);
  });

  test("registers a new tenant as it maps its first store, or later from the tenant's page", async () => {
    const page = await openAt(held("newcomer"));
    await see(page, "for-a-newcomer has no");
    await press(page, "Map store");
    await field(page, "Tenant").fill("newcomer");
    await field(page, "Company").fill("co");
    await field(page, "Database").fill("db_newcomer");
    await press(page, "Preview");
    await confirm(page, "Confirm mapping", "Released 1 event, and newcomer is loaded.");

    const line = {
      source: "kds",
      source_account_id: "acme",
      store_guid: "unused",
      company_id: "co",
      tenant_id: "late",
    };
    await api("mappings", { mappings: [line] });
    await go(page, "#/tenants?id=late");
    await press(page, "Give it a database");
    await field(page, "Database").fill("db_late");
    await press(page, "Preview");
    await confirm(page, "Confirm database", "is registered");
    await see(page, "db_late, on warehouse default");
    expect(await place.json("query", "newcomer", "select order_guid from orders")).toHaveLength(1);
  });

  test("maps two stores of a new account from two tabs", async () => {
    const tabs = await Promise.all(["tab-one", "tab-two"].map((store) => openAt(held(store))));
    for (const tab of tabs) {
      await see(tab, "missing_account_mapping");
      await expectTexts(tab, ".groups li").toHaveLength(1);
      await press(tab, "Map store");
      await preview(tab, "north");
      await see(tab, "Releases 1 held event");
    }
    for (const tab of tabs) await confirm(tab, "Confirm mapping", "north is loaded");
    expect((await api("mappings?account=new-account")).total).toBe(2);
  });

  test("an open row and the open mappings follow changes, and a pasted key may have spaces around it", async () => {
    const [row, mappings] = await Promise.all([openAt("#/rows"), openAt("#/mappings?search=watched")]);
    await row.getByLabel("order_guid").fill(" watched-2 ");
    await press(row, "Find");
    await see(row, "not mapped");
    await see(mappings, "No mapping matches");
    const line = {
      source: "kds",
      source_account_id: "acme",
      store_guid: "watched",
      company_id: "co",
      tenant_id: "north",
    };
    await api("mappings", { mappings: [line] });
    await expectTexts(row, ".chain li").toContain("tenant north loaded");
    await mappings.getByRole("row", { name: /watched.*north/ }).waitFor();
    // Its refreshes have taken nothing from the form.
    expect(await focused(row)).toBe("Find");

    await row.getByLabel("Table").selectOption("lines");
    await row.getByLabel("order_id").fill("1041 ");
    await row.getByLabel("line", { exact: true }).fill("2");
    await press(row, "Find");
    await expectTexts(row, ".chain li").toContain('lines ["1041","2"] routed');
  });

  test("reaches every cause and event by paging and search, which are in the address", async () => {
    const page = await openAt("#/held");
    await page.getByLabel("Search causes").pressSequentially(" crowd");
    await see(page, "1 to 50 of 230");
    for (const end of [100, 150, 200, 230]) {
      await follow(page, "Next →");
      await see(page, `to ${end} of 230`);
    }
    await page.reload();
    await see(page, "201 to 230 of 230");
    await page.getByLabel("Search causes").fill("crowd-229");
    await expectTexts(page, ".groups li").toEqual([expect.stringContaining("crowd-229")]);
    await follow(page, "Held events");
    await follow(page, "60 events");
    await follow(page, "Later events →");
    await expectTexts(page, "tbody tr").toHaveLength(10);
  });

  test("a store's history is readable on a phone, marks the current owner, and can be shared", async () => {
    await api("mappings/move", { source: "kds", store: "sold", tenant: "cust_20", history: "keep" });
    const page = await openAt("#/mappings", PHONE);
    await page.getByLabel("Search mappings").fill("sold");
    await page.getByLabel("Show history").check();
    const shared = await open(page.url(), PHONE);
    await signIn(shared, READER);
    await expectTexts(shared, "tbody tr").toEqual([
      expect.stringMatching(/^sold cust_20 current owner/),
      expect.stringMatching(/^sold north earlier owner/),
    ]);
    expect(await overflows(shared)).toBe(false);
    await see(shared, "Read-only");
    expect(await shared.getByRole("button").count()).toBe(0);
  });

  test("a tenant's mappings are its alone", async () => {
    const page = await openAt("#/tenants?id=cust_2");
    await follow(page, "See its mappings");
    await expectTexts(page, 'td[data-heading="Tenant"]').toEqual(["cust_2"]);
  });

  test("pauses, resumes and rebuilds by keyboard, each after a preview, and Back closes a dialog", async () => {
    const page = await openAt("#/tenants?id=north");
    const enter = () => page.keyboard.press("Enter");
    await button(page, "Pause").focus();
    for (const close of [() => page.goBack(), () => page.keyboard.press("Escape"), enter]) {
      await enter();
      await see(page, "Stops its loads");
      await close();
      await page.getByRole("dialog").waitFor({ state: "detached" });
      expect([page.url(), await focused(page)]).toEqual([`${url}#/tenants?id=north`, "Pause"]);
    }
    expect(await api("tenants/north")).toMatchObject({ paused: false });
    for (const [shown, done, next] of [
      ["Stops its loads", "is paused.", "Resume"],
      ["Loads 0 batches", "is resumed.", "Pause"],
    ]) {
      await enter();
      await see(page, shown);
      await page.keyboard.press("Tab");
      await enter();
      await see(page.getByRole("dialog"), done);
      await enter();
      await expect.poll(() => focused(page), { timeout: 30_000 }).toBe(next);
    }
    await press(page, "Rebuild");
    await see(page, "Refills db_north");
    expect((await api("tenants/north")).unfinished).toEqual([]);
    await confirm(page, "Confirm rebuild", "The rebuild is recorded");
    expect((await place.json("audit")).slice(-3).map(({ action }) => action)).toEqual([
      "tenants pause",
      "tenants resume",
      "rebuild",
    ]);
  });

  test("ignores a store and discards events, each after a preview", async () => {
    const page = await openAt("#/held");
    for (const [store, action, shown, confirmation, done] of [
      ["for-nobody", "Ignore store", "Ignores 1 held event", "Confirm ignoring", "The store is ignored"],
      ["junk", "Discard", "Discards 2 quarantined events", "Discard for good", "is recorded"],
    ]) {
      await page.getByLabel("Search causes").fill(store);
      await expectTexts(page, ".groups li").toEqual([expect.stringContaining(store)]);
      await press(page, action);
      await see(page, shown);
      await confirm(page, confirmation, done);
      await see(page, "No cause matches");
    }
    expect((await api("status")).events).toMatchObject({ ignored: 1, discarded: 2 });
  });

  test("draws one page of many tenants, and suggests only a few", async () => {
    await registerMany(api, 1000);
    const page = await openAt("#/tenants");
    await see(page, "1 to 50 of 1,00");
    expect(await page.locator("tbody tr").count()).toBe(50);
    await page.getByLabel("Search tenants").fill("cust_999");
    await expectTexts(page, 'td[data-heading="Tenant"]').toEqual(["cust_999"]);
    await go(page, held("crowd-7"));
    await press(page, "Map store");
    await expect.poll(() => page.locator("datalist option").count(), { timeout: 30_000 }).toBe(10);
  });

  test("says so if a new mapping cannot be marked in the lake", async () => {
    rmSync(place.path("data/lake/control"), { recursive: true });
    place.write("data/lake/control", "in the way");
    const page = await openAt(held("long"));
    await expectTexts(page, ".groups li").toHaveLength(1);
    await press(page, "Map store");
    await preview(page, "north");
    await press(page, "Confirm mapping");
    await see(page, "its mark is not in the lake");
  });
});

test("beside a pipeline: the worst tenant comes first, and a killed pipeline is the first thing on the page", async () => {
  const place = await withHeldStore(workspace({ http }));
  place.write("data/warehouses/db_broken.duckdb", "damaged");
  const [run, served] = [place.start("run", "--port", "0"), place.start("console")];
  const [own, url] = await Promise.all([addressOf(run), addressOf(served)]);
  const page = await open(linkOf(url));
  await see(page, "Pipeline running");
  await see(page, "1 of 1 updating");

  const idle = Array.from({ length: 5 }, (_, at) => ({
    tenant_id: `idle_${at}`,
    tenant_database: `idle_${at}`,
    active: false,
  }));
  await call(own, "tenants", { tenants: idle });
  await call(own, "tenants/north/pause", {});
  place.append(Array.from({ length: 60 }, (_, at) => create("orders", order(`more-${at}`, "old-store"))));
  await see(page, "Tenant north is blocked, with batches waiting.");
  await expectTexts(page, '.columns td[data-heading="Tenant"]').toEqual([
    "north",
    "idle_0",
    "idle_1",
    "idle_2",
    "idle_3",
  ]);
  await page.getByRole("img", { name: /The peak is [1-9]/ }).waitFor();
  await call(own, "tenants/north/resume", {});

  const line = {
    source: "kds",
    source_account_id: "acme",
    store_guid: "new-store",
    company_id: "co",
    tenant_id: "broken",
  };
  await call(own, "mappings", { mappings: [line], tenants: [{ tenant_id: "broken", tenant_database: "db_broken" }] });
  await follow(page, "Open broken →");
  await press(page, "Retry now");
  await see(page, "The retry is recorded");
  await call(own, "tenants/broken/rebuild", {});
  await see(page, "Everything that was routed is loaded");

  await run.stop("SIGKILL");
  place.append([create("orders", order("unread", "old-store"))]);
  const banner =
    /^No pipeline is reading source kds.* Since \d{4}-.* UTC, \d+ s ago\. Start one with tenant-cdc run\.$/;
  await expectTexts(page, "#concerns > :first-child").toEqual([expect.stringMatching(banner)]);
  await follow(page, "Overview");
  await see(page, "0 of 2 updating");
  await see(page, "not updating");
  expect(await page.locator("main").innerText()).not.toMatch(/up to date|\bok\b/);
});

test("asks for the token, says that the server is gone or hangs, and every page recovers", async () => {
  const token = `${TOKEN} é€`;
  const place = workspace({ http: { token } });
  const serve = ["console", "--port", String(await freePort())];
  const first = place.start(...serve);
  const page = await open(await addressOf(first));
  await signIn(page, "a wrong one");
  await see(page, "That token is wrong");
  await signIn(page, ` ${token} `);
  for (const text of ["No pipeline is reading", "Nothing is held", "No tenants"]) await see(page, text);
  const pages = {
    mappings: "No mappings",
    tenants: "No tenants",
    held: "Nothing is held",
    "rows?table=orders&key=1": "No such row",
  };
  const tabs = await Promise.all(Object.keys(pages).map(() => open(page.url())));
  for (const tab of tabs) {
    await signIn(tab, token);
    await see(tab, "No tenants");
  }

  await first.stop();
  for (const [at, name] of Object.keys(pages).entries()) {
    await go(tabs[at], `#/${name}`);
    await see(tabs[at].locator("main"), "does not answer");
  }
  const second = place.start(...serve);
  for (const [at, text] of Object.values(pages).entries()) {
    await see(tabs[at], text);
    await tabs[at].getByText("does not answer").first().waitFor({ state: "detached" });
    await tabs[at].close();
  }

  // The page's own clock is moved on, so that a slow machine cannot decide the test.
  await page.clock.install();
  await page.reload();
  await see(page, "No tenants");
  await page.clock.pauseAt(Date.now() + 1000);
  void second.stop("SIGSTOP");
  await page.clock.runFor(10_000);
  await see(page, "What you see is out of date");
  void second.stop("SIGCONT");
  await page.clock.resume();
  await see(page, "Pipeline stopped");
});

test("with only a router it says that nothing loads, and it shows a direct source's database", async () => {
  const postgres = await startPostgres({ fsync: "off" });
  onTestFinished(() => postgres.stop());
  const tables = { orders: { key: "id", store: "shop" }, later: { key: "id", store: "shop" } };
  const app = await App.create(postgres, undefined, tables, { http, state: await postgres.createDatabase("state") });
  const url = await addressOf(app.start("run", "--role", "router", "--port", "0"));
  const page = await open(linkOf(url));
  await until("both have batches", async () =>
    (await call(url, "tenants")).items.every((one) => one.pending_batches > 0),
  );
  await postgres.query("update tenant_cdc.batches set created_at = created_at - 360000", "state");
  await expectTexts(page, "#concerns > :first-child").toEqual([
    expect.stringMatching(
      /^Nothing is loading\. Tenant t. and 1 more are behind\. Since .* 6 min ago\..*run --role loader/,
    ),
  ]);
  await expectTexts(page, ".columns .badge").toEqual(["behind", "behind"]);
  await see(page, "0 of 2 updating");
  await see(page, /1 of its 2 tables read\. It keeps \d+ MB of log/);
  await page.getByRole("row", { name: "later absent" }).waitFor();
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
  const page = await open(await addressOf(place.start("console")));
  await follow(page, "Find a row");
  const find = async (table, key) => {
    await page.getByLabel("Table").selectOption(table);
    await page.getByLabel("id", { exact: true }).fill(key);
    await press(page, "Find");
  };
  await find("avatars", "a-north-south");
  await expectTexts(page, ".chain li").toEqual([
    ...["avatars a-north-south routed", "users u-north-south routed"],
    ...["claimed by members m-north-3 routed", "store north mapped", "tenant t1 loaded"],
    ...[`claimed by members ${MARKUP} routed`, "store north2 mapped", "tenant t1 loaded"],
    ...["claimed by members m-south routed", "store south mapped", "tenant t2 loaded"],
  ]);
  await see(page, "Store south: 1 open claim");
  await follow(page, "m-south");
  await expectTexts(page, ".chain li").toEqual(["members m-south routed", "store south mapped", "tenant t2 loaded"]);

  await find("users", "u-north");
  await see(page, "And 4 more owners.");
  await find("countries", "nz");
  await see(page, "Store north: shared with the account");
  await find("replies", "r-secret");
  await expectTexts(page, ".chain li").toEqual(["replies r-secret ignored", "notes n-secret filtered"]);
  await see(page, "its ancestor notes n-secret fails");
});
