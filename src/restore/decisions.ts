import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { groupBy } from "../base/group-by.js";
import { readAudit } from "../state/audit.js";
import {
  COMPANY_SET,
  type CompanySet,
  readMappingHistory,
  readPurges,
  readRegistrationHistory,
} from "../state/registries.js";
import type { Sql } from "../state/sql.js";

/** One thing that an operator has decided about whose data goes where. It holds ids, and never a row's values. */
export interface Decision {
  readonly kind: "mapping" | "owner" | "tenant" | "company" | "purge" | "erasure";
  /** What it is about. A later decision of the same kind about the same thing replaces it. */
  readonly about: Readonly<Record<string, string>>;
  readonly says: Readonly<Record<string, string>>;
  readonly revision: number;
}

export const DECISION: z.ZodType<Decision> = z.object({
  kind: z.enum(["mapping", "owner", "tenant", "company", "purge", "erasure"]),
  about: z.record(z.string(), z.string()),
  says: z.record(z.string(), z.string()),
  revision: z.number(),
});

export function describeDecision({ kind, about, says }: Decision): string {
  const fields = Object.entries({ ...about, ...says }).filter(([, value]) => value !== "");
  return `${kind} ${fields.map(([name, value]) => `${name}=${value}`).join(" ")}`;
}

/** No id has a line break. */
function subjectOf({ kind, about }: Pick<Decision, "kind" | "about">): string {
  return [kind, ...Object.values(about)].join("\n");
}

/**
 * Each tenant that a store's mappings have given it to. A store that goes to a tenant and comes back leaves the mapping as it was,
 * and history in that tenant's lake.
 */
function ownersIn(mappings: readonly Decision[]): Decision[] {
  const active = mappings.filter(({ says }) => says.status === "active");
  const revisions = new Map(active.map(({ says, revision }) => [says.tenant ?? "", revision]));
  const store = mappings[0]?.about;
  return [...revisions].map(([tenant, revision]) => ({
    kind: "owner",
    about: { ...store, tenant },
    says: {},
    revision,
  }));
}

/** Every decision that a state has recorded. */
export class Decisions {
  readonly #bySubject: ReadonlyMap<string, readonly Decision[]>;

  private constructor(oldestFirst: readonly Decision[]) {
    this.#bySubject = groupBy(oldestFirst, subjectOf);
  }

  static async read(sql: Sql): Promise<Decisions> {
    const all: Decision[] = [];
    for (const mapping of await readMappingHistory(sql)) {
      const { source, source_account_id: account, store_guid: store, status, revision } = mapping;
      const says = { tenant: mapping.tenant_id, company: mapping.company_id, status };
      all.push({ kind: "mapping", about: { source, account, store }, says, revision });
    }
    for (const { tenant_id, warehouse, tenant_database, active, revision } of await readRegistrationHistory(sql)) {
      const says = { warehouse, database: tenant_database, status: active ? "active" : "inactive" };
      all.push({ kind: "tenant", about: { tenant: tenant_id }, says, revision });
    }
    // A store may come back to a tenant and be purged again, and the first purge must not pass for the second.
    const purges = groupBy(await readPurges(sql), ({ revision, ...about }) => JSON.stringify(about));
    for (const same of purges.values()) {
      for (const [at, { revision, ...about }] of same.entries()) {
        all.push({ kind: "purge", about: { ...about, number: String(at + 1) }, says: {}, revision });
      }
    }
    for await (const { action, detail } of readAudit(sql, ["tenants erase", COMPANY_SET])) {
      const revision = Number(detail.revision);
      if (action === COMPANY_SET) {
        const { tenants, company_id: company } = detail as unknown as CompanySet;
        for (const { tenant_id: tenant } of tenants)
          all.push({ kind: "company", about: { tenant }, says: { company }, revision });
      } else all.push({ kind: "erasure", about: { tenant: String(detail.tenant) }, says: {}, revision });
    }
    return new Decisions(all.sort((a, b) => a.revision - b.revision));
  }

  /** Of those that were made before a revision, each that no later one had replaced. A store's owner then is left to its mapping. */
  inForceBefore(revision: number): Decision[] {
    const inForce: Decision[] = [];
    for (const whole of this.#bySubject.values()) {
      const history = (whole.at(-1)?.revision ?? 0) < revision ? whole : whole.filter((one) => one.revision < revision);
      const last = history.at(-1);
      if (last === undefined) continue;
      inForce.push(last);
      if (last.kind === "mapping" && history.length > 1)
        inForce.push(...ownersIn(history).filter(({ about }) => about.tenant !== last.says.tenant));
    }
    return inForce;
  }

  /**
   * Whether the state has the decision in its history, or has been told the same since. Revisions alone would not
   * tell: a restored state hands out the lost numbers again, for other changes.
   */
  includes(decision: Decision): boolean {
    if (decision.kind === "owner") {
      const { tenant, ...about } = decision.about;
      const mappings = this.#bySubject.get(subjectOf({ kind: "mapping", about })) ?? [];
      return ownersIn(mappings).some((owner) => owner.about.tenant === tenant);
    }
    const history = this.#bySubject.get(subjectOf(decision)) ?? [];
    return history.some(
      ({ says, revision }, at) =>
        (revision === decision.revision || at === history.length - 1) && isDeepStrictEqual(says, decision.says),
    );
  }
}
