import { expect, test } from "vitest";
import type { Definition } from "../../../src/source/postgres/catalog.js";
import { type Cursor, readCursor, writeCursor } from "../../../src/source/postgres/cursor.js";
import {
  replan,
  withChangeAt,
  withReread,
  withSnapshotBegun,
  withSnapshotDone,
} from "../../../src/source/postgres/plan.js";
import { configWith } from "../../support/pipeline.js";

const { tables } = configWith({
  tables: {
    avatars: { key: "id", parent: { table: "users", via: "user_id", all_owners: true } },
    users: { key: "id", claimed_by: [{ table: "members", via: "user_id" }] },
    members: { key: "id", store: "account_id" },
    countries: { key: "id", shared: true },
  },
});

function definitionsWith(changes: Record<string, object> = {}) {
  const column = { number: 1, name: "id", type: 23, modifier: -1, expression: null, alteredIn: "7" };
  return new Map(
    [...tables.keys()].map((name, oid) => {
      const parts = { oid, name, columns: [column], leaves: [{ oid, file: oid, rows: 5 }], membership: { oid } };
      return [
        name,
        {
          ...parts,
          key: ["id"],
          ruleColumns: ["id"],
          filled: [],
          uniqueKeys: [],
          identities: [],
          ...changes[name],
        } as unknown as Definition,
      ];
    }),
  );
}

function review(cursor: Cursor, changes = {}, wanted = {}) {
  const known = new Set(cursor.plan.tables.map(([name]) => name));
  return replan(
    cursor,
    { tables, definitions: definitionsWith(changes), stopped: new Map(), known, time: 900 },
    new Map(Object.entries(wanted)),
  );
}

const plan = {
  slot: "s",
  history: null,
  shift: 0n,
  lastRequest: 0,
  tables: [],
  stopped: [],
  snapshots: [],
  rereads: [],
};
const first = review({ lsn: 100n, skip: 0, progress: null, plan });
const settled = first.plan.snapshots.reduce((cursor) => withSnapshotDone(withSnapshotBegun(cursor)), first);
const listed = ({ plan }: Cursor) =>
  plan.snapshots.map(({ table, afterGap, sweep }) =>
    [table, afterGap && "gap", sweep && "sweep"].filter(Boolean).join(" "),
  );

test("a table is read after those that give it its owners, and a first reading needs no sweep", () => {
  expect(listed(first)).toEqual(["members gap", "users gap", "avatars gap", "countries gap"]);
  expect(listed(review(settled))).toEqual([]);
});

test("a gap reaches the tables beneath, and a request does not", () => {
  const republished = review(settled, { members: { membership: { oid: 99 } } });
  expect(listed(republished)).toEqual(["members gap sweep", "users gap sweep", "avatars gap sweep"]);
  expect(listed(review(settled, {}, { members: "whole" }))).toEqual(["members sweep"]);
});

test("the snapshot in hand goes on, unless it is asked for again", () => {
  const reading = withSnapshotBegun(review(settled, {}, { avatars: "whole" }));
  expect(review(reading, {}, { members: "whole" })).toMatchObject({ progress: reading.progress });
  expect(listed(review(reading, {}, { members: "whole" }))).toEqual(["avatars sweep", "members sweep"]);
  const further = { ...reading, progress: { after: ["7"], rows: 7 } };
  expect(review(further, {}, { avatars: "whole" }).progress).toEqual({ after: null, rows: 0 });
});

test("a partition that goes during a snapshot does not start it again, and lets tables with a gap go first", () => {
  const reading = { ...withSnapshotBegun(first), progress: { after: ["7"], rows: 7 } };
  const reviewed = review(reading, { members: { isPartitioned: true, leaves: [] } });
  expect(reviewed.progress).toBe(reading.progress);
  expect(listed(reviewed)).toEqual(["members", "users gap", "avatars gap", "countries gap", "members sweep"]);
});

test("a sweep is never later than a change that follows it", () => {
  const asked = review(settled, {}, { users: "whole" });
  expect(withChangeAt(asked, 901)).toBe(asked);
  expect(withChangeAt(asked, 899).plan.snapshots[0].sweep).toEqual({ order: 100n, time: 899 });
});

test("too many rows to read again become a snapshot of their tables", () => {
  let cursor = settled;
  for (let id = 0; id < 6000; id++) cursor = withReread(cursor, { table: "users", key: [`${id}`], lsn: 1n });
  cursor = withReread(cursor, { table: "countries", key: ["1"], lsn: 1n });
  expect(cursor.plan.rereads).toHaveLength(5002);
  expect(listed(review(cursor))).toEqual(["users sweep", "countries sweep"]);
  expect(review(cursor).plan.rereads).toEqual([]);
});

test("a cursor reads back as it was written, and one of another source or release is not taken for it", () => {
  const cursor = { ...review(settled, {}, { users: "whole" }), lsn: 2n ** 63n };
  expect(readCursor(writeCursor(cursor))).toEqual({ postgres: 1, ...cursor });
  expect(readCursor('{"v":1,"files":[]}')).toBeUndefined();
  expect(() => readCursor('{"postgres":2}')).toThrow("Upgrade tenant-cdc");
});
