import { UsageError } from "../base/errors.js";
import type { MappingLine } from "../registry/csv.js";
import { storeNameOf } from "../registry/directory.js";
import { describeStore } from "../registry/rules.js";
import { readMeta } from "../state/meta.js";
import { readMappingHistory, readMappings, type StoredMapping } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { canonical, storable } from "../values/key.js";
import { plainValue } from "../values/key-value.js";

export interface MappingRevision extends StoredMapping {
  /** False once a later revision has replaced it. */
  readonly current: boolean;
}

/** Every revision of every mapping, by store and then newest first. It reads them again only when the registries have changed. */
export class MappingRevisions {
  #last: { readonly revision: number; readonly all: readonly MappingRevision[] } | undefined;

  constructor(private readonly state: Sql) {}

  async read(): Promise<readonly MappingRevision[]> {
    const { revision } = await readMeta(this.state);
    if (this.#last?.revision === revision) return this.#last.all;
    const named = (await readMappingHistory(this.state)).map((mapping) => ({ name: storeNameOf(mapping), mapping }));
    named.sort((a, b) => (a.name === b.name ? b.mapping.revision - a.mapping.revision : a.name < b.name ? -1 : 1));
    const all = named.map(({ name, mapping }, at) => ({ ...mapping, current: named[at - 1]?.name !== name }));
    this.#last = { revision, all };
    return all;
  }
}

/** An import replaces the mapping of a store that has no rows yet, which somebody else may have made a moment ago. */
export async function refuseRemapping(sql: Sql, lines: readonly MappingLine[]): Promise<void> {
  const nameOf = (source: string, account: string, store: string): string =>
    `${source}\n${account}\n${plainValue(store)}`;
  const active = (await readMappings(sql)).filter(({ status }) => status === "active");
  const taken = new Map(active.map((one) => [nameOf(one.source, one.source_account_id, one.store_guid), one]));
  for (const { source, source_account_id, store_guid, tenant_id } of lines.filter((line) => line.active)) {
    const rival = taken.get(nameOf(source, storable(source_account_id), canonical(store_guid)));
    if (rival !== undefined && rival.tenant_id !== tenant_id) {
      const next = 'To give it to another tenant, use "tenant-cdc mappings move".';
      throw new UsageError(`The ${describeStore(rival)} is already mapped to ${rival.tenant_id}. ${next}`);
    }
  }
}
