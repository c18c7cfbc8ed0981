import { createHash, createHmac } from "node:crypto";
import { isObject, type Json, parseExact, stringifyExact } from "../values/json.js";
import { isPlaceholder, TEXT_PLACEHOLDER } from "../values/placeholder.js";
import { type FieldSchema, HASHED, type Shape } from "../values/shape.js";
import { mayHoldCredential } from "./credentials.js";
import {
  isDelivered,
  type PolicyTable,
  type Treatment,
  treatmentOf,
  typeHoldsText,
  valueHoldsText,
} from "./treatment.js";

// The one place where a row's whole image becomes what a tenant may have. The state keeps whole rows, and everything
// that a tenant can read is made from what comes out of here.

/** An image and its shape, each as JSON. */
interface Values {
  readonly image: string;
  readonly shape: string | null;
}

export interface Filtered extends Values {
  /** The columns that were left out although the file does not name them. */
  readonly withheld?: readonly string[];
}

/** Caches start again at this size, as a stream can have any number of shapes, and of columns over time. */
const MAX_CACHED = 2000;

function cached<K, V>(cache: Map<K, V>, key: K, make: () => V): V {
  let value = cache.get(key);
  if (value === undefined) {
    if (cache.size === MAX_CACHED) cache.clear();
    value = make();
    // The key may have been cut from a message, and would keep its source's whole block alive.
    cache.set(structuredClone(key), value);
  }
  return value;
}

interface ColumnRule {
  readonly field: FieldSchema | undefined;
  /** They differ only for a column that has no type, and is named like a credential. */
  readonly ofText: Treatment;
  readonly ofOthers: Treatment;
}

/** A table's policy, for the rows of one shape. */
class Layout {
  readonly #rules = new Map<string, ColumnRule>();
  /** What the shape becomes, by the hashed columns that a row has. */
  readonly shapes: Map<string, string> = new Map();

  constructor(
    private readonly table: PolicyTable,
    readonly fields: Shape | null,
  ) {}

  ruleOf(column: string): ColumnRule {
    return (
      this.#rules.get(column) ??
      cached(this.#rules, column, () => {
        const field = this.fields?.find((one) => one.field === column);
        const holdsText = typeHoldsText(this.table, column, field);
        const [ofText, ofOthers] = [
          treatmentOf(this.table, column, holdsText ?? true),
          treatmentOf(this.table, column, holdsText ?? false),
        ];
        return { field, ofText, ofOthers };
      })
    );
  }

  treatmentOf(column: string, value: Json): Treatment {
    const { ofText, ofOthers } = this.ruleOf(column);
    return valueHoldsText(value) ? ofText : ofOthers;
  }
}

const filters = new WeakMap<PolicyTable, ColumnFilter>();

export function filterOf(table: PolicyTable): ColumnFilter {
  let filter = filters.get(table);
  if (filter === undefined) {
    filter = new ColumnFilter(table);
    filters.set(table, filter);
  }
  return filter;
}

export class ColumnFilter {
  /** Whether nothing but a credential can be left out. */
  readonly #isOpen: boolean;
  /** Tells the hashes of one `hash_key` from those of another. */
  readonly #keyId: string;
  readonly #layouts = new Map<string | null, Layout>();
  readonly #tenantKeys = new Map<string, Buffer>();

  constructor(private readonly table: PolicyTable) {
    const { include, exclude, hash, secret = "" } = table.policy;
    this.#isOpen = (include ?? exclude ?? hash) === undefined;
    this.#keyId = createHash("sha256").update(secret).digest("hex").slice(0, 8);
  }

  /** What a tenant gets of a row. */
  apply(values: Values, tenantId: string): Filtered {
    if (this.#isOpen && !mayHoldCredential(values.image)) return values;
    const layout = this.#layoutOf(values.shape);
    const members = membersOf(values.image);
    const kept: [string, Json][] = [];
    const hashed: string[] = [];
    const withheld: string[] = [];
    for (const [column, value] of members) {
      const treatment = layout.treatmentOf(column, value);
      if (treatment === "plain") kept.push([column, value]);
      else if (treatment === "hashed") {
        kept.push([column, this.#hash(value, layout.ruleOf(column).field, tenantId)]);
        hashed.push(column);
      }
      // A null may be of a column of numbers, whose other values are delivered.
      else if (treatment === "withheld" && (value !== null || layout.ruleOf(column).ofOthers !== "plain"))
        withheld.push(column);
    }
    if (kept.length === members.length && hashed.length === 0) return values;
    return { image: textOf(kept), shape: this.#shapeOf(layout, hashed), withheld };
  }

  /** What each of a row's columns gets. One that is null and has no type is left out, as it shows nothing. */
  treatments({ image, shape }: Values): [column: string, Treatment][] {
    const layout = this.#layoutOf(shape);
    return membersOf(image).flatMap(([column, value]): [string, Treatment][] => {
      const { ofText, ofOthers } = layout.ruleOf(column);
      return value === null && ofText !== ofOthers ? [] : [[column, layout.treatmentOf(column, value)]];
    });
  }

  /** Only the key's columns. */
  keyOf({ image, shape }: Values): Values {
    const { key } = this.table;
    const { fields } = this.#layoutOf(shape);
    return {
      image: textOf(membersOf(image).filter(([column]) => key.includes(column))),
      shape: fields && JSON.stringify(fields.filter(({ field = "" }) => key.includes(field))),
    };
  }

  /** An image that an earlier policy has let through, without the values that this one does not, or would hash otherwise. */
  tighten(image: string, shape: string | null): string {
    if (this.#isOpen && !mayHoldCredential(image)) return image;
    const layout = this.#layoutOf(shape);
    const members = membersOf(image);
    const kept = members.filter(([column, value]) => {
      const treatment = layout.treatmentOf(column, value);
      const { field } = layout.ruleOf(column);
      return treatment === "hashed"
        ? field?.name === HASHED && field.parameters?.key === this.#keyId
        : treatment === "plain";
    });
    return kept.length === members.length ? image : textOf(kept);
  }

  #layoutOf(shape: string | null): Layout {
    return cached(this.#layouts, shape, () => new Layout(this.table, JSON.parse(shape ?? "null")));
  }

  #hash(value: Json, field: FieldSchema | undefined, tenantId: string): string | null {
    if (value === null) return null;
    // The real value is unknown. The placeholder fails the row at the load, where its hash would pass for a value.
    if (isPlaceholder(value, field)) return TEXT_PLACEHOLDER;
    const key = cached(this.#tenantKeys, tenantId, () =>
      createHmac("sha256", Buffer.from(this.table.policy.secret ?? "", "hex"))
        .update(tenantId)
        .digest(),
    );
    return createHmac("sha256", key)
      .update(typeof value === "string" ? value : stringifyExact(value))
      .digest("hex");
  }

  /** A hashed column has a field even on a stream with no schema wrapper, so that its declared type is not applied to it. */
  #shapeOf(layout: Layout, hashed: readonly string[]): string | null {
    if (layout.fields === null && hashed.length === 0) return null;
    return cached(layout.shapes, hashed.join("\0"), () => {
      const plain = (layout.fields ?? []).filter(
        ({ field = "" }) => !hashed.includes(field) && isDelivered(layout.ruleOf(field).ofOthers),
      );
      const hashes = hashed.map(
        (field): FieldSchema => ({ field, type: "string", name: HASHED, parameters: { key: this.#keyId } }),
      );
      return JSON.stringify([...plain, ...hashes]);
    });
  }
}

function membersOf(image: string): [string, Json][] {
  const row = parseExact(image);
  return isObject(row) ? Object.entries(row) : [];
}

function textOf(members: readonly (readonly [string, Json])[]): string {
  return `{${members.map(([column, value]) => `${JSON.stringify(column)}:${stringifyExact(value)}`).join(",")}}`;
}
