export interface Row {
  readonly measure: string;
  readonly result: string;
  readonly beside?: string;
  readonly ratio?: number;
  readonly target?: { readonly atLeast: number } | { readonly atMost: number };
  readonly peakBytes?: number;
  /** How many runs its figures are the median of. */
  readonly runs?: number;
}

export const MEMORY_LIMIT_BYTES: number = 768e6;

export function count(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

const megabytes = (bytes: number): string => `${count(bytes / 1e6)} MB`;
const times = (ratio: number): string => `${ratio.toFixed(ratio < 1 ? 3 : 2)}x`;

/** Adds a row for the highest peak of all. */
export function withMemory(rows: readonly Row[]): Row[] {
  const peaks = rows.flatMap(({ peakBytes }) => peakBytes ?? []);
  if (peaks.length === 0) return [...rows];
  const peak = Math.max(...peaks);
  const memory = {
    measure: "Peak memory, in every case",
    result: megabytes(peak),
    beside: megabytes(MEMORY_LIMIT_BYTES),
  };
  return [...rows, { ...memory, ratio: peak / MEMORY_LIMIT_BYTES, target: { atMost: 1 } }];
}

/** How a row stands to its target, whichever way that points: 1 is on it, and more is better. */
function margin({ ratio, target }: Row): number | undefined {
  if (ratio === undefined || target === undefined) return undefined;
  return "atLeast" in target ? ratio / target.atLeast : target.atMost / ratio;
}

function targetText({ target }: Row): string {
  if (target === undefined) return "";
  return "atLeast" in target ? `at least ${target.atLeast}x` : `at most ${target.atMost}x`;
}

export function markdown(rows: readonly Row[]): string {
  const cells = (row: Row): string[] => [
    row.measure,
    row.result,
    row.beside ?? "",
    row.ratio === undefined ? "" : times(row.ratio),
    targetText(row),
    margin(row) === undefined ? "" : (margin(row) ?? 0) >= 1 ? "yes" : "**no**",
    row.peakBytes === undefined ? "" : megabytes(row.peakBytes),
    `${row.runs ?? ""}`,
  ];
  const head = ["Measure", "Result", "Beside", "Ratio", "Target", "Met", "Peak memory", "Runs"];
  return [head, head.map(() => "---"), ...rows.map(cells)].map((line) => `| ${line.join(" | ")} |`).join("\n");
}

/** A bar for each row that has a target, scaled so that all the targets fall on one line. */
export function chart(all: readonly Row[]): string {
  const rows = all.filter((row) => margin(row) !== undefined);
  const [left, top, step, unit, longest] = [420, 64, 40, 130, 3];
  const [width, height] = [left + unit * longest + 190, top + rows.length * step + 14];
  const text = (x: number, y: number, words: string, attributes = ""): string =>
    `<text x="${x}" y="${y}" ${attributes}>${words.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</text>`;
  const small = 'font-size="11" fill="#57606a"';
  const bars = rows.flatMap((row, index) => {
    const y = top + index * step;
    const share = margin(row) ?? 0;
    const length = Math.round(Math.min(share, longest) * unit);
    const verdict = `${times(row.ratio ?? 0)} (${share >= 1 ? "" : "missed: "}${targetText(row)})`;
    return [
      text(left - 12, y + 12, row.measure, 'text-anchor="end"'),
      text(left - 12, y + 26, `beside ${row.beside}`, `text-anchor="end" ${small}`),
      `<rect x="${left}" y="${y + 4}" width="${length}" height="20" fill="${share >= 1 ? "#2f7ab9" : "#d9730d"}"/>`,
      text(left + Math.max(length, unit) + 8, y + 19, verdict),
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    "<title>Benchmark ratios against their targets</title>",
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    text(16, 26, "Each ratio against its target", 'font-size="16" font-weight="bold"'),
    text(16, 44, `Longer is better. Bars stop at ${longest} times the target.`, small),
    ...bars,
    `<path d="M${left + unit} ${top - 4}V${height - 14}" stroke="#1f2328" stroke-dasharray="4 3"/>`,
    text(left + unit, top - 10, "target", `text-anchor="middle" ${small}`),
    "</svg>\n",
  ].join("\n");
}
