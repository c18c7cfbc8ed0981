import { isUtf8 } from "node:buffer";
import { readFileSync, statSync } from "node:fs";
import { CsvError, parse } from "csv-parse/sync";
import { codeOf, messageOf, UsageError } from "../base/errors.js";
import { type Columns, howToName, missingColumns, placesOf, plain } from "./header.js";

export interface CsvRow {
  readonly line: number;
  /** It has fewer cells than the header. */
  readonly short: boolean;
  /** It is a database's row, so no spreadsheet has quoted or reformatted its cells. */
  readonly exact?: boolean;
  /** Trimmed, and empty if the row or the file lacks the column. */
  cell(column: string): string;
  /** The cell with the spaces that end it inside its quotes, if it has any. */
  padded(column: string): string | undefined;
  refusal(message: string): UsageError;
}

interface Header {
  readonly line: number;
  readonly delimiter: string;
  readonly cells: readonly string[];
}

type Refusal = (line: number, message: string) => UsageError;

const MAX_CSV_BYTES = 64 * 1024 * 1024;
const MAX_TITLE_LINES = 50;
const DELIMITERS = [",", ";", "\t", "|"];
const LENIENT = { relax_column_count: true, relax_quotes: true, trim: true, record_delimiter: "\n" } as const;

/** The rows under the header of a CSV file, as spreadsheets save it. */
export function readCsv(file: string, columns: Columns): CsvRow[] {
  const refusal: Refusal = (line: number, message: string): UsageError => new UsageError(`${file}:${line}: ${message}`);
  const lines = readLines(file, refusal);
  const header = findHeader(lines, columns, refusal);
  const places = placesOf(header.cells, columns, (message) => refusal(header.line, message));
  const rows: CsvRow[] = [];
  let next = header.line;

  const onRecord = (written: string[]): null => {
    const line = next;
    next += written.join("").split("\n").length;
    const cells = written.map((cell) => cell.trim());
    const isHeader = [...places].every(([column, place]) => plain(cells[place] ?? "") === plain(column));
    if (isHeader || cells.every((cell) => cell === "")) return null;
    if (cells.slice(header.cells.length).some((cell) => cell !== "")) {
      const counts = `the row has ${cells.length} cells, but the header has ${header.cells.length}`;
      throw refusal(line, `${counts}. Name every column, and put quotes around a cell that holds the separator.`);
    }
    rows.push({
      line,
      short: cells.length < header.cells.length,
      cell: (column) => cells[places.get(column) ?? -1] ?? "",
      padded: (column) => /^\S.* $/.exec(written[places.get(column) ?? -1] ?? "")?.[0],
      refusal: (message) => refusal(line, message),
    });
    return null;
  };
  try {
    parse(lines.slice(header.line - 1).join("\n"), { ...LENIENT, delimiter: header.delimiter, on_record: onRecord });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw refusal(
      next,
      'a quote is not closed, or text follows it. Put quotes around the whole cell, and write " as "".',
    );
  }
  return rows;
}

function readLines(file: string, refusal: Refusal): string[] {
  let bytes: Buffer;
  try {
    const stats = statSync(file);
    if (stats.isDirectory()) throw new Error("it is a folder");
    if (stats.size > MAX_CSV_BYTES) throw new Error("it is larger than 64 MB, so import it in parts");
    bytes = readFileSync(file);
  } catch (error) {
    throw new UsageError(
      `${file}: ${codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error)}. Check the file.`,
    );
  }
  if (!isUtf8(bytes) || bytes.includes(0)) {
    const bad = (line: string): boolean => line.includes("\0") || !isUtf8(Buffer.from(line, "latin1"));
    const line =
      bytes
        .toString("latin1")
        .split(/\r\n?|\n/)
        .findIndex(bad) + 1;
    throw refusal(line, 'the line is not UTF-8 text. Save the file as "CSV UTF-8".');
  }
  // Some DOS programs still end a file with Ctrl-Z.
  const text = new TextDecoder().decode(bytes.at(-1) === 0x1a ? bytes.subarray(0, -1) : bytes);
  return text.split(/\r\n?|\n/);
}

/** The first line that names every required column, under any of the delimiters. */
function findHeader(lines: readonly string[], columns: Columns, refusal: Refusal): Header {
  const declared = /^"?sep=(.)/i.exec(lines[0] ?? "")?.[1];
  let nearest = { line: 1, missing: columns.required };
  for (const [index, text] of lines.slice(0, MAX_TITLE_LINES + 1).entries()) {
    for (const delimiter of declared ? [declared, ...DELIMITERS] : DELIMITERS) {
      const cells = cellsOf(text, delimiter);
      const missing = missingColumns(cells, columns);
      if (missing.length === 0) return { line: index + 1, delimiter, cells };
      if (missing.length < nearest.missing.length) nearest = { line: index + 1, missing };
    }
  }
  const cause =
    nearest.missing === columns.required ? "there is no header" : `the header lacks ${nearest.missing.join(", ")}`;
  throw refusal(nearest.line, `${cause}. ${howToName(columns)}`);
}

function cellsOf(line: string, delimiter: string): string[] {
  try {
    // An extra column's name may go on in the next line, inside its quotes.
    const closed = line.split('"').length % 2 === 0 ? `${line}"` : line;
    return parse(closed, { ...LENIENT, delimiter })[0] ?? [];
  } catch {
    return [];
  }
}
