import type { Row } from "../ownership/row.js";
import type { View } from "../ownership/window.js";
import { lifeOf } from "../rows/lives.js";
import type { Fetcher } from "../state/fetcher.js";
import { claimantsOf } from "../state/rows.js";
import type { Sql } from "../state/sql.js";
import { linkOf, parentsOf } from "./explain-chain.js";
import type { ChainLink, Step } from "./explanation.js";

/** A row may have a million claims, so only the first are looked at. */
const MAX_CLAIMANTS_READ = 1000;

/** Finds the rows that claim another. */
export class Claimants {
  readonly #first = new Map<Row, readonly Row[]>();

  constructor(
    private readonly sql: Sql,
    private readonly view: View,
    private readonly fetcher: Fetcher,
  ) {}

  /** One way from a claimed row to one of its owners. A claiming row may be claimed itself, or be beneath one that is. */
  async pathTo(claimed: Row, store: string): Promise<Step[]> {
    const steps: Step[] = [];
    // The rules have no cycle, but links may have one while a change of rules is half done.
    const seen = new Set<Row>();
    for (let target = claimed; target.link.kind === "claimed" && !seen.has(target); ) {
      seen.add(target);
      const claimant = await this.#oneOf(target, store);
      if (claimant === undefined) break;
      const parents = parentsOf(claimant);
      steps.push({ ...linkOf(this.view, claimant), relation: "claim" });
      for (const parent of parents) steps.push({ ...linkOf(this.view, parent), relation: "parent" });
      target = parents.at(-1) ?? claimant;
    }
    return steps;
  }

  /** A row that points at an unclaimed one. */
  async idleClaimOn(unclaimed: Row): Promise<ChainLink | null> {
    const claimant = (await this.#firstOf(unclaimed)).find(({ counted }) => !counted?.size);
    return claimant ? linkOf(this.view, claimant) : null;
  }

  async #oneOf(target: Row, store: string): Promise<Row | undefined> {
    const tally = target.tallies?.get(store);
    if (tally === undefined) return undefined;
    if (tally.witness !== null) {
      await this.fetcher.byId([tally.witness]);
      return this.view.rows.get(tally.witness);
    }
    // A tally loses its witness when that claim ends or is suspended, and the router does not look for another.
    const standing = tally.open > 0 ? "open" : "suspended";
    return (await this.#firstOf(target)).find(
      ({ counted, claims }) =>
        counted?.get(store) === standing &&
        claims.some((claim) => claim.target === target && claim.life === lifeOf(target)),
    );
  }

  async #firstOf(target: Row): Promise<readonly Row[]> {
    const rows =
      this.#first.get(target) ??
      (await this.fetcher.page(await claimantsOf(this.sql, target.id, 0, MAX_CLAIMANTS_READ)));
    this.#first.set(target, rows);
    return rows;
  }
}
