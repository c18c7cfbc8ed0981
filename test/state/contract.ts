import { describe, expect, it, onTestFinished } from "vitest";
import { FatalError } from "../../src/base/errors.js";
import type { Config } from "../../src/config/config.js";
import { openInbox, removeFromInbox } from "../../src/state/inbox.js";
import { claimDataFolder, interruptRouters, nextRevision, readMeta } from "../../src/state/meta.js";
import { openState } from "../../src/state/open.js";
import { readMappingHistory, readMappings, reviseMappings } from "../../src/state/registries.js";
import {
  addSource,
  idRange,
  raiseTurn,
  readSource,
  readTurn,
  releaseSource,
  savePulse,
  takeSource,
} from "../../src/state/sources.js";
import type { State } from "../../src/state/sql.js";
import { bodiesOf } from "../source/contract.js";
import { routingContract } from "./routing-contract.js";

type Location = Pick<Config, "data_dir" | "state">;

export const NO_PULSE = { polledAt: null, error: null };
const AWKWARD = ["nul \0", "half \ud83c", "other half \udf54", "🍔", "\\N", "\\.", "tab\t\\ 'a' \"b\" ? $1\r\n", ""];

/** Opens a state until the running test ends. */
export async function opened(location: Location) {
  const state = await openState(location);
  onTestFinished(() => state.close());
  return state;
}

export async function withSources(state: State, ...names: string[]) {
  for (const name of names) await state.transaction((sql) => addSource(sql, name, "{}"));
  return state;
}

const message = (id: string, body = id) => ({ body, transport: { message_id: id } });
const mapping = (store_guid: string, tenant_id: string) =>
  ({ source: "kds", source_account_id: "acme", store_guid, company_id: "co", tenant_id, status: "active" }) as const;

/** What every state must do. `create` gives the place of a new one, and runs inside each test. */
export function stateContract(name: string, create: () => Location | Promise<Location>) {
  const fresh = async () => opened(await create());

  describe(`${name} keeps the state contract`, () => {
    describe("transactions", () => {
      it("shows a change to others only at its commit, and keeps it", async () => {
        const location = await create();
        const [writer, reader] = [await openState(location), await opened(location)];
        await writer.transaction(async (sql) => {
          expect(await nextRevision(sql)).toBe(1);
          expect((await readMeta(reader)).revision).toBe(0);
        });
        await writer.close();
        expect((await readMeta(reader)).revision).toBe(1);
      });

      it("rolls back on an error of the caller's or the database's, and stays usable", async () => {
        const state = await withSources(await fresh(), "kds");
        for (const fail of [() => Promise.reject(new Error("no")), (sql) => addSource(sql, "kds", "{}")]) {
          // More often than the pool has connections.
          for (let round = 0; round < 6; round++) {
            await expect(state.transaction((sql) => nextRevision(sql).then(() => fail(sql)))).rejects.toThrow();
          }
        }
        expect(await state.transaction(nextRevision)).toBe(1);
      });

      it("makes commands take turns, so that none loses another's change", async () => {
        const location = await create();
        const states = [await opened(location), await opened(location)];
        const add = (state: State, name: string) =>
          state.transaction(async (sql) => {
            await interruptRouters(sql);
            await addSource(sql, name, "{}");
            return (await readSource(sql, name)).id;
          });
        const ids = await Promise.all(Array.from({ length: 12 }, (_, at) => add(states[at % 2], `source${at}`)));
        expect(ids.toSorted((a, b) => a - b)).toEqual([...ids.keys()]);
      });

      it("writes many rows at once, all or none, with their text and numbers exact", async () => {
        const state = await fresh();
        await state.run("create table scratch (id bigint primary key, value text)");
        const table = { name: "scratch", columns: ["id", "value"] };
        const texts = [...AWKWARD.slice(3), null, "NULL", "x".repeat(70_000)];
        const rows = Array.from({ length: 613 }, (_, at) => [2 ** 53 - 613 + at, texts[at % texts.length]]);
        const read = () => state.tuples("select id, value from scratch order by id");
        await expect(state.insert(table, [...rows, rows[0]])).rejects.toThrow();
        expect(await read()).toEqual([]);
        await state.insert(table, rows);
        expect(await read()).toEqual(rows);
        const shifted = rows.map(([id], at) => [id, texts[(at + 1) % texts.length]]);
        await state.insert(table, shifted, "(id) do update set value = excluded.value");
        expect(await read()).toEqual(shifted);
        const count = (column, list) => state.tuples(`select count(*) from scratch where ${column} in (?*)`, [list]);
        expect(await count("id", [2 ** 53 - 1, 2 ** 53 - 2, 7])).toEqual([[2]]);
        expect(await count("id", [])).toEqual([[0]]);
        expect(await count("value", texts)).toEqual([[shifted.filter(([, value]) => value !== null).length]]);
      });
    });

    describe("migrations", () => {
      it("gives first starts that come together one state", async () => {
        const location = await create();
        const states = await Promise.all(Array.from({ length: 6 }, () => opened(location)));
        const ids = await Promise.all(states.map(async (state) => (await readMeta(state)).state_id));
        expect(new Set(ids).size).toBe(1);
        expect((await readMeta(await fresh())).state_id).not.toBe(ids[0]);
      });

      it("refuses a format that a later release wrote", async () => {
        const location = await create();
        await (await opened(location)).run("update meta set format = format + 1");
        await expect(openState(location)).rejects.toThrow(FatalError);
        await expect(openState(location)).rejects.toThrow(/later release.*Upgrade/);
      });

      it("keeps the first data folder that is claimed", async () => {
        const state = await fresh();
        const claimed = await Promise.all(["a", "b", "c"].map((id) => claimDataFolder(state, id)));
        expect(new Set([...claimed, await claimDataFolder(state, "d")]).size).toBe(1);
      });
    });

    describe("turns and pulses", () => {
      async function taken() {
        const state = await withSources(await fresh(), "kds", "other");
        await takeSource(state, "kds", "first");
        return { state, turn: await readTurn(state, 0, "first") };
      }

      it("lets one commit through for each turn", async () => {
        const { state, turn } = await taken();
        const raised = await Promise.all([1, 2, 3].map(() => state.transaction((sql) => raiseTurn(sql, 0, turn))));
        expect(raised.filter(Boolean)).toHaveLength(1);
        expect(await readTurn(state, 0, "first")).toBe(turn + 1);
      });

      it("fences a window that was planned before a command, but not before another source's start", async () => {
        const { state, turn } = await taken();
        await takeSource(state, "other", "second");
        expect(await raiseTurn(state, 0, turn)).toBe(true);
        await state.transaction(interruptRouters);
        expect(await raiseTurn(state, 0, turn + 1)).toBe(false);
      });

      it("fences a router whose source has gone to another, and lets it change nothing", async () => {
        const { state, turn } = await taken();
        await state.run("update sources set seen_at = 1");
        expect((await readSource(state, "kds")).router).toBeNull();
        await takeSource(state, "kds", "second");
        expect(await raiseTurn(state, 0, turn)).toBe(false);
        expect(await readTurn(state, 0, "first")).toBeUndefined();
        await savePulse(state, "kds", "first", { polledAt: 5, error: "stale" });
        await releaseSource(state, "kds", "first", NO_PULSE);
        expect(await readSource(state, "kds")).toMatchObject({ router: "second", polled_at: null, error: null });
      });

      it("shows a router from its pulse until it lets go, and keeps its last word", async () => {
        const { state, turn } = await taken();
        await state.run("update sources set seen_at = 1");
        await savePulse(state, "kds", "first", { polledAt: 1_800_000_000_000, error: null });
        expect(await readSource(state, "kds")).toMatchObject({ router: "first", turn });
        await releaseSource(state, "kds", "first", { polledAt: null, error: "cannot read \0" });
        expect(await readSource(state, "kds")).toMatchObject({
          router: null,
          polled_at: 1_800_000_000_000,
          error: expect.stringContaining("cannot read"),
        });
      });

      it("numbers a later source's records past 2^40", async () => {
        const { state } = await taken();
        const { id, progress } = await readSource(state, "other");
        expect(progress.nextId).toBe(idRange(id)[0] + 1);
        expect(progress.nextId).toBeGreaterThan(2 ** 40);
      });
    });

    describe("the inbox", () => {
      it("gives a source's own messages, in order and in pages", async () => {
        const state = await fresh();
        const [inbox, other] = [openInbox(state, 0), openInbox(state, 1)];
        const ids = Array.from({ length: 617 }, (_, at) => `m${at}`);
        await inbox.add(ids.map((id) => message(id)));
        await other.add([message("m0", "other")]);
        const page = await inbox.read(0, 600);
        expect(bodiesOf([...page, ...(await inbox.read(page.at(-1).inboxId, 600))])).toEqual(ids);
        expect([await inbox.depth(5), await inbox.depth(1000), await other.depth(5)]).toEqual([5, 617, 1]);
      });

      it("skips a message that is waiting, and never gives an id twice", async () => {
        const state = await fresh();
        const inbox = openInbox(state, 0);
        await inbox.add([message("a"), message("a"), message("b")]);
        await inbox.add([message("b")]);
        const first = await inbox.read(0, 10);
        expect(bodiesOf(first)).toEqual(["a", "b"]);
        await removeFromInbox(state, [first[1].inboxId]);
        await inbox.add([message("b")]);
        expect(bodiesOf(await inbox.read(first[1].inboxId, 10))).toEqual(["b"]);
        expect(await inbox.depth(10)).toBe(2);
      });

      it("keeps awkward text untouched", async () => {
        const inbox = openInbox(await fresh(), 0);
        const messages = AWKWARD.map((text, at) => ({ ...message(`m${at}`, text), attributes: { [text]: text } }));
        await inbox.add(messages);
        expect(await inbox.read(0, 100)).toMatchObject(messages);
      });

      it("gives large messages a few at a time", async () => {
        const inbox = openInbox(await fresh(), 0);
        await inbox.add([9, 3, 3, 3].map((megabytes, at) => message(`m${at}`, "x".repeat(megabytes * 2 ** 20))));
        const [first, ...rest] = await inbox.read(0, 100);
        expect(rest).toHaveLength(0);
        expect(await inbox.read(first.inboxId, 100)).toHaveLength(2);
      });
    });

    describe("mappings", () => {
      const revise = (state: State, revision: number, ...mappings) =>
        state.transaction((sql) => reviseMappings(sql, mappings, { revision, created_at: 1_800_000_000_000 }));

      it("has one current revision for each store, and keeps the others", async () => {
        const state = await fresh();
        await revise(state, 1, mapping("north", "t1"), mapping("North", "t2"), mapping("south", "t2"));
        await revise(state, 2, mapping("north", "t3"));
        const current = (await readMappings(state)).map(({ store_guid, tenant_id }) => `${store_guid} ${tenant_id}`);
        expect(current).toEqual(["North t2", "north t3", "south t2"]);
        expect(await readMappingHistory(state)).toHaveLength(4);
      });

      it("refuses a second tenant for a store, even from SQL that goes around the rules", async () => {
        const state = await fresh();
        await expect(revise(state, 1, mapping("north", "t1"), mapping("north", "t2"))).rejects.toThrow(/unique/i);
        await revise(state, 1, mapping("north", "t1"));
        await revise(state, 2, mapping("north", "t2"));
        await expect(state.run("update mappings set is_current = 1")).rejects.toThrow(/unique/i);
        expect(await readMappings(state)).toMatchObject([{ tenant_id: "t2" }]);
      });
    });

    routingContract(fresh, AWKWARD);
  });
}
