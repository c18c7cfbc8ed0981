import type { ComponentChildren, VNode } from "preact";
import { linkWith, type Query, setFilter } from "./address.js";
import { number } from "./format.js";

export type Column<T> = readonly [heading: string, cell: (record: T) => ComponentChildren, style?: "number" | "wide"];

interface TableProps<T> {
  readonly records: readonly T[];
  /** A row stays with its record when the list changes, so that the focus, or a click under way, never lands on another. */
  readonly keyOf: (record: T) => string;
  readonly columns: readonly Column<T>[];
}

/** On a narrow screen each row becomes a block, and each cell shows its heading. */
export function Table<T>({ records, keyOf, columns }: TableProps<T>): VNode {
  return (
    <div class="scrolls">
      <table>
        <thead>
          <tr>
            {columns.map(([heading, , style]) => (
              <th key={heading} scope="col" class={style}>
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {records.map((record) => (
            <tr key={keyOf(record)}>
              {columns.map(([heading, cell, style]) => (
                <td key={heading} class={style} data-heading={heading}>
                  {cell(record)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Search({ label, query }: { readonly label: string; readonly query: Query }): VNode {
  return (
    <input
      type="search"
      placeholder={label}
      aria-label={label}
      value={query.search ?? ""}
      onInput={({ currentTarget }) => setFilter({ search: currentTarget.value })}
    />
  );
}

export const PAGE_SIZE: number = 50;

export function pagingOf({ offset }: Query): { readonly offset: number; readonly limit: number } {
  return { offset: /^\d{1,9}$/.test(offset ?? "") ? Number(offset) : 0, limit: PAGE_SIZE };
}

export function Pager({ query, total }: { readonly query: Query; readonly total: number }): VNode | null {
  const { offset } = pagingOf(query);
  if (offset === 0 && total <= PAGE_SIZE) return null;
  const end = Math.min(total, offset + PAGE_SIZE);
  // A list can shrink until this page is past its end.
  const previous = Math.max(0, Math.min(offset, Math.ceil(total / PAGE_SIZE) * PAGE_SIZE) - PAGE_SIZE);
  const linkAt = (at: number): string => linkWith({ offset: at === 0 ? undefined : String(at) });
  return (
    <p class="foot pager">
      <span>
        {offset < total ? `${number(offset + 1)} to ${number(end)} of ${number(total)}` : `${number(total)} in all`}
      </span>
      {offset > 0 && <a href={linkAt(previous)}>← Previous</a>}
      {end < total && <a href={linkAt(end)}>Next →</a>}
    </p>
  );
}
