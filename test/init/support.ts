import type { CatalogColumn, CatalogTable } from "../../src/init/catalog.js";

/** A table keyed by an integer `id`. A column that is only a name is text. */
export function tableOf(
  name: string,
  columns: (string | Partial<CatalogColumn>)[] = [],
  more: Partial<CatalogTable> = {},
): CatalogTable {
  return {
    schema: "public",
    name,
    columns: [{ name: "id", type: "integer" }, ...columns].map((column) => ({
      name: "",
      type: "text",
      nullable: true,
      streamed: true,
      ...(typeof column === "string" ? { name: column } : column),
    })),
    key: ["id"],
    uniqueKeys: [],
    foreignKeys: [],
    identities: [],
    ...more,
  };
}

export const words = (text: string) => text.trim().split(/\s+/);
