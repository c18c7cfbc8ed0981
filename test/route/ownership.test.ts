import { describe, expect } from "vitest";
import { readAudit } from "../../src/state/audit.js";
import { binlog, create, remove, TOAST, truncate, update } from "../support/events.js";
import { scenario } from "./scenario.js";

// The stores north and north2 are t1's, south is t2's, and west has no mapping. Events are versioned in the order in which
// they are built, so a test of a late event builds them in the source's order, and plays them in another.

type Scenario = Parameters<Parameters<typeof scenario>[1]>[0];

const TABLES = {
  shelves: { key: "id", store: "store" },
  books: { key: "id", parent: { table: "shelves", via: "shelf" } },
  pages: { key: "id", parent: { table: "books", via: "book" } },
  authors: { key: "id", claimed_by: { table: "books", via: "author" } },
};

const shelf = (id: string, store: string, more = {}) => ({ id, store, ...more });
const book = (id: string, shelf: string, more = {}) => ({ id, shelf, author: null, ...more });
const page = (id: string, book: string, more = {}) => ({ id, book, ...more });

/** These tables, with some keys replaced or added. */
const tablesWith = (changes: Record<string, object> = {}) => ({
  tables: Object.fromEntries(
    Object.keys({ ...TABLES, ...changes }).map((name) => [name, { ...TABLES[name], ...changes[name] }]),
  ),
});

const holders = (p: Scenario, table: string, key: string) =>
  ["t1", "t2"].filter((tenant) => p.keys(tenant, table).includes(key));

const retracted = async (p: Scenario) => (await p.status()).retracted;

describe("a condition", () => {
  scenario(
    "needs one value of a list, and all of its columns",
    async (p) => {
      const rows = [
        shelf("open", "north", { status: "open", gone: null }),
        shelf("full", "north", { status: "full", gone: null }),
        shelf("other", "north", { status: "Open", gone: null }),
        shelf("unset", "north", { status: null, gone: null }),
        shelf("empty", "north", { status: "open", gone: "" }),
        shelf("word", "north", { status: "open", gone: "null" }),
      ];
      expect(await p.play(...rows.map((row) => create("shelves", row)))).toEqual({ routed: 2, ignored: 4 });
      expect(p.owners()).toEqual({ open: "t1", full: "t1" });
    },
    tablesWith({ shelves: { where: { status: ["open", "full"], gone: null } } }),
  );

  for (const wanted of [true, 1]) {
    scenario(
      `of ${wanted} takes true, 1 and "1" alike`,
      async (p) => {
        const values = [true, 1, "1", false, 0, 2, null];
        await p.play(...values.map((shown, at) => create("shelves", shelf(`s${at}`, "north", { shown }))));
        expect(p.column("t1", "shelves", "id")).toEqual(["s0", "s1", "s2"]);
      },
      tablesWith({ shelves: { where: { shown: wanted } } }),
    );
  }

  scenario(
    "reads an unchanged TOAST value from the image, whether the row passes or fails",
    async (p) => {
      const write = (op: typeof create, id: string, label: string, n: number) =>
        op("shelves", shelf(id, "north", { label, n }));
      await p.play(write(create, "in", "public", 1), write(create, "out", "hidden", 1));
      await p.play(write(update, "in", TOAST, 2), write(update, "out", TOAST, 2));
      expect(p.rows("t1", "shelves")).toEqual([shelf("in", "north", { label: "public", n: 2 })]);
      expect(p.lakeText()).not.toContain("hidden");
    },
    tablesWith({ shelves: { where: { label: "public" } } }),
  );

  scenario(
    "does not take an absent column for null, but needs none that cannot change the answer",
    async (p) => {
      const rows = [shelf("unknown", "north", { shown: true }), shelf("fails", "north", { shown: false })];
      expect(await p.play(...rows.map((row) => create("shelves", row)))).toEqual({ quarantined: 1, ignored: 1 });
      expect(await p.reasons()).toEqual(["unknown missing_store"]);
      expect(p.owners()).toEqual({});
    },
    tablesWith({ shelves: { where: { gone: null, shown: true } } }),
  );

  scenario(
    "on a claim makes none if it fails or its column is absent, and the claiming row goes on",
    async (p) => {
      await p.play(
        create("shelves", shelf("s", "north")),
        ...["holds", "fails", "absent"].map((id) => create("authors", { id })),
        create("books", book("b1", "s", { author: "holds", draft: null })),
        create("books", book("b2", "s", { author: "fails", draft: 1 })),
        create("books", book("b3", "s", { author: "absent" })),
      );
      expect(p.keys("t1", "authors")).toEqual(["holds"]);
      expect(p.keys("t1", "books")).toEqual(["b1", "b2", "b3"]);
    },
    tablesWith({ authors: { claimed_by: { table: "books", via: "author", when: { draft: null } } } }),
  );

  scenario(
    "chooses the parent, so a row parks although another candidate exists",
    async (p) => {
      await p.play(create("shelves", shelf("7", "north")), create("shelves", shelf("s", "south")));
      const labels = [
        create("labels", { id: "l1", on: "7", kind: "book" }),
        create("labels", { id: "l2", on: "7", kind: "cd" }),
      ];
      expect(await p.play(...labels)).toEqual({ routed: 2, parked: 1, quarantined: 1 });
      await p.play(create("books", book("7", "s")));
      expect(holders(p, "labels", "l1")).toEqual(["t2"]);
      expect(await p.reasons()).toEqual(["l2 missing_store"]);
    },
    tablesWith({
      labels: {
        key: "id",
        parent: [
          { table: "shelves", via: "on", when: { kind: "shelf" } },
          { table: "books", via: "on", when: { kind: "book" } },
        ],
      },
    }),
  );
});

describe("a claim", () => {
  const CITY = { key: "id", claimed_by: { table: "authors", via: "city" } };
  /** The author a, who is claimed by the book b on north's shelf s. */
  const claimed = () => [
    create("shelves", shelf("s", "north")),
    create("books", book("b", "s", { author: "a" })),
    create("authors", { id: "a", name: "first", city: "c" }),
  ];

  scenario(
    "by a claimed row follows that row's owners",
    async (p) => {
      await p.play(create("cities", { id: "c" }), ...claimed(), create("shelves", shelf("s2", "south")));
      expect(holders(p, "cities", "c")).toEqual(["t1"]);
      await p.play(create("books", book("b2", "s2", { author: "a" })));
      expect(holders(p, "cities", "c")).toEqual(["t1", "t2"]);
      await p.play(remove("books", { id: "b" }));
      expect(holders(p, "cities", "c")).toEqual(["t2"]);
    },
    tablesWith({ cities: CITY }),
  );

  scenario(
    "by a shared row reaches every tenant, later ones too, until it ends",
    async (p) => {
      await p.play(
        create("cities", { id: "c" }),
        create("cities", { id: "unnamed" }),
        create("authors", { id: "a", city: "c" }),
      );
      await p.register(["t3"]);
      await p.map(["acme", "east", "co", "t3"]);
      await p.play();
      expect(["t1", "t2", "t3"].map((tenant) => p.keys(tenant, "cities"))).toEqual([["c"], ["c"], ["c"]]);
      await p.play(update("authors", { id: "a", city: null }));
      expect(["t1", "t2", "t3"].flatMap((tenant) => p.keys(tenant, "cities"))).toEqual([]);
      expect(p.lakeText()).not.toContain("unnamed");
    },
    { tables: { authors: { key: "id", shared: true }, cities: CITY } },
  );

  scenario(
    "from each of a tenant's two stores sends the row once, and it stays until the last ends",
    async (p) => {
      await p.play(
        ...claimed(),
        create("shelves", shelf("s2", "north2")),
        create("books", book("b2", "s2", { author: "a" })),
      );
      await p.play(update("authors", { id: "a", name: "second" }), remove("books", { id: "b" }));
      expect(p.rawChanges("t1").filter(({ image }) => image?.name === "second")).toHaveLength(1);
      expect(holders(p, "authors", "a")).toEqual(["t1"]);
      await p.play(remove("books", { id: "b2" }));
      expect(holders(p, "authors", "a")).toEqual([]);
    },
    tablesWith(),
  );

  const SUSPENSIONS = {
    "its row is held": [
      () => update("books", book("b", "unknown", { author: "a" })),
      () => create("shelves", shelf("unknown", "north")),
    ],
    "its row's parent is held": [
      () => update("shelves", shelf("s", "west")),
      () => update("shelves", shelf("s", "north")),
    ],
  };
  for (const [name, [suspend, resume]] of Object.entries(SUSPENSIONS)) {
    scenario(
      `is suspended while ${name}, and catches up afterwards`,
      async (p) => {
        await p.play(...claimed(), suspend(), update("authors", { id: "a", name: "second" }));
        expect(p.column("t1", "authors", "name")).toEqual(["first"]);
        expect(p.lakeText()).not.toContain("second");
        await p.play(resume());
        expect(p.column("t1", "authors", "name")).toEqual(["second"]);
      },
      tablesWith(),
    );
  }

  scenario(
    "brings nothing new through an inactive mapping, and holds up no other owner",
    async (p) => {
      await p.play(
        ...claimed(),
        create("shelves", shelf("s2", "south")),
        create("books", book("b2", "s2", { author: "a" })),
      );
      await p.map(["acme", "north", "co", "t1", false]);
      await p.play(update("authors", { id: "a", name: "second" }));
      expect([p.column("t1", "authors", "name"), p.column("t2", "authors", "name")]).toEqual([["first"], ["second"]]);
      expect(p.lakeText("t1")).not.toContain("second");
      await p.map(["acme", "north", "co", "t1"]);
      await p.play();
      expect(p.column("t1", "authors", "name")).toEqual(["second"]);
    },
    tablesWith(),
  );

  scenario(
    "through an inactive mapping still brings the row's removal",
    async (p) => {
      await p.play(...claimed());
      await p.map(["acme", "north", "co", "t1", false]);
      await p.play(remove("authors", { id: "a" }));
      expect(p.owners()).toEqual({ s: "t1", b: "t1" });
    },
    tablesWith(),
  );
});

describe("a key that is used again", () => {
  const stocked = () => [create("shelves", shelf("s", "north")), create("books", book("old", "s"))];

  scenario(
    "within one transaction names the same row, so its children move",
    async (p) => {
      await p.play(
        ...stocked(),
        remove("shelves", { id: "s" }, { txId: 9 }),
        create("shelves", shelf("s", "south"), { txId: 9 }),
      );
      expect(p.owners()).toEqual({ s: "t2", old: "t2" });
    },
    tablesWith(),
  );

  const ENDINGS = {
    "a delete in another transaction": () => [remove("shelves", { id: "s" }, { txId: 8 })],
    "a truncate": () => [truncate("shelves")],
    "a delete that was never logged": () => [],
  };
  for (const [name, end] of Object.entries(ENDINGS)) {
    scenario(
      `after ${name} takes only the newer children`,
      async (p) => {
        await p.play(
          ...stocked(),
          ...end(),
          create("shelves", shelf("s", "south"), { txId: 9 }),
          create("books", book("new", "s")),
        );
        expect(p.owners()).toEqual({ s: "t2", old: "t1", new: "t2" });
        expect(p.lakeText("t2")).not.toContain('"old"');
      },
      tablesWith(),
    );
  }

  scenario(
    "parks an older child that comes late, until a newer event of its own",
    async (p) => {
      const [first, late] = stocked();
      const again = [remove("shelves", { id: "s" }), create("shelves", shelf("s", "south"))];
      expect(await p.play(first, ...again, late)).toEqual({ routed: 3, parked: 1 });
      expect(p.owners()).toEqual({ s: "t2" });
      expect(await p.play(update("books", book("old", "s")))).toEqual({ routed: 4, superseded: 1 });
      expect(p.owners()).toEqual({ s: "t2", old: "t2" });
    },
    tablesWith(),
  );

  scenario(
    "is not claimed by an older claim, whether that comes early or late",
    async (p) => {
      await p.play(create("shelves", shelf("s", "north")), create("shelves", shelf("s2", "south")));
      const first = create("authors", { id: "a", name: "first" });
      const [early, late] = [
        create("books", book("b", "s", { author: "a" })),
        create("books", book("b2", "s2", { author: "a" })),
      ];
      await p.play(first, early, remove("authors", { id: "a" }), create("authors", { id: "a", name: "second" }), late);
      expect(holders(p, "authors", "a")).toEqual([]);
      expect(p.lakeText()).not.toContain("second");
      await p.play(create("books", book("b3", "s2", { author: "a" })));
      expect(holders(p, "authors", "a")).toEqual(["t2"]);
    },
    tablesWith(),
  );
});

describe("a text key", () => {
  scenario(
    "with ignore_case disregards case and trailing spaces, in conditions too, but not accents",
    async (p) => {
      await p.play(
        create("shelves", shelf("Cafe", "north", { status: "OPEN " })),
        create("books", book("b1", "CAFE  ")),
        create("books", book("b2", "Café")),
      );
      expect(p.keys("t1", "books")).toEqual(["b1"]);
      expect((await p.held({ kind: "parked" })).map(({ key }) => key)).toEqual(["b2"]);
      await p.play(update("shelves", shelf("cafe", "south", { status: "open" })));
      expect([p.column("t1", "shelves", "id"), p.column("t2", "shelves", "id")]).toEqual([[], ["cafe"]]);
      expect(holders(p, "books", "b1")).toEqual(["t2"]);
    },
    tablesWith({ shelves: { ignore_case: true, where: { status: "open" } } }),
  );

  /** The key `first` is deleted in north and `second` is made in south. Then a book names `first`. */
  const respelt = (first: string, second: string, at: (pos: number) => object = binlog) => [
    create("shelves", shelf(first, "north"), at(10)),
    remove("shelves", { id: first }, at(20)),
    create("shelves", shelf(second, "south"), at(30)),
    create("books", book("b", first), at(40)),
  ];

  scenario(
    "of MySQL parks a child that is newer than its parent's delete, as it may mean another spelling",
    async (p) => {
      expect(await p.play(...respelt("abc", "ABC"))).toEqual({ routed: 3, parked: 1 });
      expect(p.owners()).toEqual({ ABC: "t2" });
    },
    tablesWith(),
  );

  scenario(
    "of MySQL with ignore_case gives that child to the other spelling",
    async (p) => {
      expect(await p.play(...respelt("abc", "ABC"))).toEqual({ routed: 4 });
      expect(holders(p, "books", "b")).toEqual(["t2"]);
    },
    tablesWith({ shelves: { ignore_case: true } }),
  );

  scenario(
    "of PostgreSQL has one spelling, so the deleted parent still places that child",
    async (p) => {
      await p.play(...respelt("abc", "ABC", () => ({})));
      expect(p.owners()).toEqual({ ABC: "t2", b: "t1" });
    },
    tablesWith(),
  );
});

describe("retraction", () => {
  /** In the source's order: the shelf s in north, its move, and then a new book on it. */
  const moveThenBook = (to: string, more = {}) => ({
    made: create("shelves", shelf("s", "north")),
    moved: update("shelves", shelf("s", to)),
    added: create("books", book("secret-key", "s", { title: "secret-title", ...more })),
  });

  scenario(
    "removes a child that overtook a move, with the key in its removal, and counts and audits that",
    async (p) => {
      const { made, moved, added } = moveThenBook("south");
      await p.play(made, added);
      expect(p.lakeText("t1")).toContain("secret-title");
      await p.play(moved);
      expect(p.lakeText("t1")).not.toContain("secret");
      expect(p.rawChanges("t1").map(({ op, key }) => `${op} ${key}`)).toEqual(["upsert s", "remove s"]);
      expect(p.owners()).toEqual({ s: "t2", "secret-key": "t2" });
      await p.play(moved, added);
      expect(await retracted(p)).toBe(1);
      const entries = [];
      for await (const { detail } of readAudit(p.state, ["lines retracted"])) entries.push(detail);
      expect(entries).toEqual([{ tenant: "t1", source: "kds", lines: 1, causes: ["late event"], tables: ["shelves"] }]);
    },
    tablesWith(),
  );

  scenario(
    "removes a change that trailed a move, and keeps the one that the new tenant does own",
    async (p) => {
      await p.play(create("shelves", shelf("s", "north")), create("books", book("b", "s", { title: "first" })));
      const changes = ["second", "third"].map((title) => update("books", book("b", "s", { title })));
      await p.play(update("shelves", shelf("s", "south")), changes[0]);
      expect(p.lakeText("t2")).toContain("second");
      await p.play(changes[1]);
      expect(p.lakeText("t2")).not.toMatch(/first|second/);
      expect(p.column("t2", "books", "title")).toEqual(["third"]);
      expect(p.lakeText("t1")).toContain("first");
      expect(await retracted(p)).toBe(2);
    },
    tablesWith(),
  );

  scenario(
    "reaches a grandchild, and spares its version from before the move",
    async (p) => {
      await p.play(
        create("shelves", shelf("s", "north")),
        create("books", book("b", "s")),
        create("pages", page("p", "b", { text: "before" })),
      );
      const moved = update("shelves", shelf("s", "south"));
      await p.play(update("pages", page("p", "b", { text: "secret" })));
      await p.play(moved);
      expect(p.rawChanges("t1").flatMap(({ image }) => image?.text ?? [])).toEqual(["before"]);
      expect(p.owners()).toEqual({ s: "t2", b: "t2", p: "t2" });
      expect(p.column("t2", "pages", "text")).toEqual(["secret"]);
    },
    tablesWith(),
  );

  const CLAIM_ENDINGS = {
    "the delete of its claim": () => remove("books", { id: "b" }),
    "a change of its claim": () => update("books", book("b", "s")),
    "the move of its claim's parent": () => update("shelves", shelf("s", "south")),
  };
  for (const [name, end] of Object.entries(CLAIM_ENDINGS)) {
    scenario(
      `removes a value that overtook ${name}`,
      async (p) => {
        await p.play(
          create("shelves", shelf("s", "north")),
          create("authors", { id: "a", name: "before" }),
          create("books", book("b", "s", { author: "a" })),
        );
        const ended = end();
        await p.play(update("authors", { id: "a", name: "secret" }));
        await p.play(ended);
        expect(p.rawChanges("t1").flatMap(({ image }) => image?.name ?? [])).toEqual(["before"]);
        expect(p.keys("t1", "authors")).toEqual([]);
        expect(await retracted(p)).toBe(1);
      },
      tablesWith(),
    );
  }

  scenario(
    "removes a value that had been replaced before its claim began",
    async (p) => {
      await p.play(create("shelves", shelf("s", "north")), create("authors", { id: "a", name: "secret" }));
      const renamed = update("authors", { id: "a", name: "after" });
      await p.play(create("books", book("b", "s", { author: "a" })));
      expect(p.lakeText("t1")).toContain("secret");
      await p.play(renamed);
      expect(p.lakeText("t1")).not.toContain("secret");
      expect(p.column("t1", "authors", "name")).toEqual(["after"]);
    },
    tablesWith(),
  );

  scenario(
    "leaves a tenant the current version if another claim stands",
    async (p) => {
      const books = ["b", "b2"].map((id) => create("books", book(id, "s", { author: "a" })));
      await p.play(create("shelves", shelf("s", "north")), ...books);
      const ended = remove("books", { id: "b" });
      await p.play(create("authors", { id: "a", name: "current" }));
      await p.play(ended);
      expect(p.column("t1", "authors", "name")).toEqual(["current"]);
      expect(p.rawChanges("t1").findLast(({ key }) => key === "a")).toMatchObject({ image: { name: "current" } });
    },
    tablesWith(),
  );

  scenario(
    "removes a child that overtook its parent's failing of a filter",
    async (p) => {
      await p.play(create("shelves", shelf("s", "north", { shown: true })));
      const hidden = update("shelves", shelf("s", "north", { shown: false }));
      await p.play(create("books", book("secret", "s")));
      await p.play(hidden);
      expect(p.lakeText()).not.toContain("secret");
      expect(p.owners()).toEqual({});
      expect(await retracted(p)).toBe(1);
    },
    tablesWith({ shelves: { where: { shown: true } } }),
  );

  scenario(
    "reaches a failed package",
    async (p) => {
      const { made, moved, added } = moveThenBook("south", { blurb: TOAST });
      await p.play(made, added);
      expect(await p.failedRows()).toMatchObject([{ tenant_id: "t1" }]);
      expect(p.lakeText("t1")).toMatch(/"cause".*secret-title/);
      await p.play(moved);
      expect(p.lakeText("t1")).not.toContain("secret");
      expect(await p.failedRows()).toMatchObject([{ tenant_id: "t2" }]);
    },
    tablesWith(),
  );

  scenario(
    "takes nothing for a late move between two stores of one tenant",
    async (p) => {
      const { made, moved, added } = moveThenBook("north2");
      await p.play(made, added, update("books", book("secret-key", "s", { title: "newer" })));
      await p.play(moved);
      expect(p.lakeText("t1")).toContain("secret-title");
      expect(p.owners()).toEqual({ s: "t1", "secret-key": "t1" });
      expect(await retracted(p)).toBe(0);
    },
    tablesWith(),
  );

  scenario(
    "takes nothing from an ordered stream, even if it all comes again",
    async (p) => {
      const events = [
        create("shelves", shelf("s", "north", { shown: true })),
        create("authors", { id: "a", name: "first" }),
        create("books", book("b", "s", { author: "a" })),
        update("shelves", shelf("s", "south", { shown: true })),
        update("authors", { id: "a", name: "second" }),
        update("books", book("b", "s")),
        update("shelves", shelf("s", "south", { shown: false })),
      ];
      await p.play(...events);
      const lake = p.lakeText();
      await p.play(...events);
      expect(p.lakeText()).toBe(lake);
      const names = (tenant: string) => p.rawChanges(tenant).flatMap(({ image }) => image?.name ?? []);
      expect([names("t1"), names("t2")]).toEqual([["first"], ["first", "second"]]);
      expect(await retracted(p)).toBe(0);
    },
    tablesWith({ shelves: { where: { shown: true } } }),
  );
});
