import { randomBytes } from "node:crypto";
import { entry, removal, type TestTenant, upsert, withhold } from "./tenant.js";

/** Short enough to be found in the prefixes that statistics keep. */
export const REMOVED = "ZqGoNe";
export const KEPT = "ZqStAy";

/** Loads `REMOVED` into the table `t` and the histories of `t` and `u`, and takes it out again in every way there is. */
export async function loadAndRemove(t: TestTenant, between: () => Promise<unknown> = async () => {}) {
  // It does not compress, so a warehouse stores it apart from its row.
  const large = () => REMOVED + randomBytes(9000).toString("base64");
  const row = (key: string, v: string, doc = v) => upsert("t", key, { v, doc, token: REMOVED, email: REMOVED });
  const kept = Array.from({ length: 50 }, (_, n) => row(`kept${n}`, KEPT));
  const [deleted, updated] = [row(`${REMOVED}-key`, REMOVED, large()), row("updated", REMOVED, large())];
  await t.send({
    changes: [...kept, deleted, updated],
    history: [
      ...kept.map((change, at) => entry(at + 1, change)),
      entry(101, deleted),
      entry(102, updated),
      entry(103, row("moved", REMOVED), { through: ["south"] }),
      entry(104, upsert("u", "1", { v: REMOVED })),
    ],
  });
  await between();
  const account = { source: "kds", account: "acme" };
  await t.send({ changes: [removal("t", deleted.key), upsert("t", "updated", { v: KEPT })] });
  await t.amend(
    { kind: "rows", ...account, table: "t", keys: [deleted.key], through: 200 },
    { kind: "entries", source: "kds", table: "t", orders: [102] },
    { kind: "owner", ...account, owner: { store: "south" } },
    { kind: "history", table: "u" },
    withhold("t", ["token"], 200),
    { kind: "columns", table: "t", isWithheld: () => false, changed: ["email"], purgesThrough: 200 },
  );
}
