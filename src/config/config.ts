import { readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import {
  type Alias,
  type Document,
  isMap,
  isNode,
  isScalar,
  LineCounter,
  parseDocument,
  type Scalar,
  visit,
  type YAMLError,
} from "yaml";
import type { z } from "zod";
import { codeOf, messageOf, UsageError } from "../base/errors.js";
import { envFileOf, readEnvFile } from "./env-file.js";
import type { LakeConfig } from "./lake.js";
import { policyMistakes } from "./policies.js";
import { type Mistake, relationMistakes } from "./relations.js";
import { configSchema, type SourceConfig } from "./schema.js";
import type { WrittenTables } from "./tables.js";
import { type Tables, table, tablesFrom } from "./tables.js";
import type { UnsetWarehouse, WarehouseConfig } from "./warehouses.js";

type Written = z.output<typeof configSchema>;

/** The validated configuration, with absolute paths. Plain data, so that it can be passed to a thread. */
export interface Config extends Omit<Written, "lake" | "warehouses" | "sources" | "tables"> {
  /** Where relative paths start. */
  readonly folder: string;
  readonly envFile: string;
  readonly lake: LakeConfig;
  readonly warehouses: ReadonlyMap<string, WarehouseConfig | UnsetWarehouse>;
  readonly sources: ReadonlyMap<string, SourceConfig>;
  readonly tables: Tables;
}

export function readConfig(file: string, env: NodeJS.ProcessEnv = process.env): Config {
  let text: string;
  try {
    text = readFileSync(file, "utf8");
  } catch (error) {
    const cause = codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error);
    throw new UsageError(`${file}: ${cause}. Pass --config FILE, or write one with "tenant-cdc init".`);
  }
  return parseConfig(text, file, { ...readEnvFile(file), ...env });
}

export function parseConfig(written: string, file: string, env: NodeJS.ProcessEnv = process.env): Config {
  // YAML lets a carriage return end a line by itself, and the parser does not.
  const text = written.replace(/\r(?!\n)/g, "\n");
  const lines = new LineCounter();
  // Pretty errors quote the line, which may hold a password.
  const document = parseDocument(text, { lineCounter: lines, prettyErrors: false, merge: true, stringKeys: true });
  const at = (offset: number, message: string): string => `${file}:${lines.linePos(offset).line}: ${message}`;
  const refuse = (mistakes: readonly Mistake[]): UsageError => {
    const describe = ({ path, message }: Mistake): string =>
      at(offsetOf(document, path), `${path.map(withoutValue).join(".") || "the file"}: ${message}`);
    return new UsageError(mistakes.map(describe).join("\n"));
  };

  if (/[\0\uFFFD]/.test(text)) throw new UsageError(at(text.search(/[\0\uFFFD]/), "not UTF-8. Save it as UTF-8."));
  const [syntax] = [...document.errors, ...document.warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED")];
  if (syntax) {
    const line = text.split("\n")[lines.linePos(syntax.pos[0]).line - 1] ?? "";
    throw new UsageError(at(syntax.pos[0], syntaxCause(syntax, line)));
  }
  const unset: string[] = [];
  visit(document, {
    Alias(_: unknown, node: Alias): void {
      if (node.resolve(document) === undefined) throw new UsageError(at(node.range?.[0] ?? 0, QUOTE_VALUE));
    },
    Scalar(_: unknown, node: Scalar): void {
      // The store 007 is not the store 7.
      if (typeof node.value === "number" && node.source !== String(node.value)) node.value = node.source;
      if (typeof node.value !== "string") return;
      if (/\$\{\w+:?[-+?=].*\}/.test(node.value)) throw new UsageError(at(node.range?.[0] ?? 0, NO_DEFAULTS));
      node.value = node.value.replace(/\$\{(\w+)\}/g, (_match, name: string): string => {
        const value = Object.hasOwn(env, name) ? env[name] : undefined;
        return value ?? unsetMark(unset.push(at(node.range?.[0] ?? 0, `the environment has no ${name}. Set it.`)) - 1);
      });
    },
  });

  let raw: { tables: Record<string, { columns?: Record<string, string> }>; warehouses?: Record<string, unknown> };
  try {
    raw = document.toJS();
  } catch (error) {
    throw new UsageError(`${file}: ${messageOf(error)}`);
  }
  if (raw === null)
    throw new UsageError(at(0, 'the file has no settings. Add sources and tables, or run "tenant-cdc init".'));
  const unsetWarehouses = new Map<string, UnsetWarehouse>();
  for (const [name, written] of Object.entries(raw.warehouses ?? {})) {
    const cause = unsetIn(written, unset);
    if (cause === undefined || typeof written !== "object") continue;
    unsetWarehouses.set(name, { type: "unset", cause });
    // The rest of the file is checked with a stand-in.
    raw.warehouses = { ...raw.warehouses, [name]: { type: "duckdb" } };
  }
  const unsetElsewhere = unsetIn(raw, unset);
  if (unsetElsewhere !== undefined) throw new UsageError(unsetElsewhere);
  const parsed = configSchema.safeParse(raw, { reportInput: true });
  if (!parsed.success) throw refuse(parsed.error.issues.flatMap(mistakesOf));

  // Read from the document again, since zod's records leave out a name such as __proto__.
  const tables: WrittenTables = new Map(
    Object.entries(raw.tables).map(([name, entry]) => {
      const one = table.safeParse(entry);
      if (!one.success) throw refuse([{ path: ["tables", name], message: "expected a table with a key" }]);
      return [name, { ...one.data, columns: new Map(Object.entries(entry.columns ?? {})) }];
    }),
  );
  const both = parsed.data.ignore_tables.filter((name) => tables.has(name));
  const mistakes = [
    ...relationMistakes(tables),
    ...policyMistakes(tables, parsed.data.hash_key !== undefined),
    ...shellPaths(parsed.data),
    ...both.map((name) => ({ path: ["ignore_tables"], message: `"${name}" is also under tables. Keep one` })),
  ];
  if (mistakes.length > 0) throw refuse(mistakes);
  const placed = withPaths(parsed.data, tablesFrom(tables, parsed.data.hash_key), resolve(file));
  const config: Config = { ...placed, warehouses: new Map([...placed.warehouses, ...unsetWarehouses]) };
  const shared = sharedFolders(config);
  if (shared.length > 0) throw refuse(shared);
  return config;
}

/** Stands for an unset variable until it is known where it is used, which an alias can change. No variable holds a NUL. */
function unsetMark(index: number): string {
  return `\0unset ${index}\0`;
}

/** Gives the cause for the first mark in a value, which an alias may have made circular. */
function unsetIn(value: unknown, causes: readonly string[], seen: Set<unknown> = new Set()): string | undefined {
  if (typeof value === "string") return causes.find((_, index) => value.includes(unsetMark(index)));
  if (typeof value !== "object" || value === null || seen.has(value)) return undefined;
  seen.add(value);
  return Object.entries(value)
    .flat()
    .map((inner) => unsetIn(inner, causes, seen))
    .find((cause) => cause !== undefined);
}

/** With no space after its colon, a key takes in its value, which may be a password. */
function withoutValue(key: PropertyKey): string {
  return String(key).replace(/:.*/s, ":... (no space after the colon)");
}

const NO_DEFAULTS = `only \${NAME} reads the environment, with no default. Write that, or the value itself.`;

/** Taken as written, these would quietly start a new, empty state. */
function shellPaths({ data_dir, lake, warehouses }: Written): Mistake[] {
  const message = `only a shell expands ~ and $NAME. Write "\${HOME}" or "\${NAME}", or start the path with ./`;
  const paths: [path: string[], written: string | undefined][] = [
    [["data_dir"], data_dir],
    [["lake"], lake?.url],
    ...Object.entries(warehouses).map(([name, one]): [string[], string | undefined] => [
      ["warehouses", name, "path"],
      one.type === "duckdb" ? one.path : undefined,
    ]),
  ];
  return paths.flatMap(([path, written = ""]) =>
    /^~|^(?!\.\/)(.*\/)?\$[A-Za-z_]/.test(written) ? [{ path, message }] : [],
  );
}

/** A file source reads every file in its folder, so it would take ours for events. */
function sharedFolders({ data_dir, warehouses, sources }: Config): Mistake[] {
  const ours = [data_dir, ...[...warehouses.values()].flatMap((one) => (one.type === "duckdb" ? one.path : []))];
  const message = "is also data_dir, or a warehouse's path. Give the events a folder of their own";
  return [...sources].flatMap(([name, source]) =>
    source.type === "file" && ours.includes(source.path) ? [{ path: ["sources", name, "path"], message }] : [],
  );
}

const QUOTE_VALUE = "YAML gives a meaning to a value's first character here. Put quotes around the value.";

/** Some of the parser's messages quote the value, which may be a password. */
function syntaxCause({ code, message }: YAMLError, line: string): string {
  if (line.includes("\u00a0")) return "this line has a no-break space. Type its spaces again.";
  if (line.startsWith("```")) return "this line is Markdown, not YAML. Remove it.";
  if (code === "MULTIPLE_DOCS") return "a second document starts here. Remove the --- line.";
  if (code === "DUPLICATE_KEY") return "this key is given twice. Keep one.";
  if (code === "TAG_RESOLVE_FAILED" || /^Block scalar header/.test(message)) return QUOTE_VALUE;
  if (code === "BAD_DQ_ESCAPE") return "a backslash in double quotes starts an escape. Use single quotes.";
  const hint = line.includes("${") ? ` Put quotes around "\${NAME}".` : "";
  return `${message.replace(/: ".*/s, "")}.${hint}`;
}

function withPaths(written: Written, tables: Tables, file: string): Config {
  const folder = dirname(file);
  const data_dir = resolve(folder, written.data_dir);
  const lake = written.lake ?? { url: join(data_dir, "lake") };
  const sources = Object.entries(written.sources).map(([name, source]): [string, SourceConfig] => [
    name,
    source.type === "file" ? { ...source, path: resolve(folder, source.path) } : source,
  ]);
  const warehouses = Object.entries(written.warehouses).map(([name, one]): [string, WarehouseConfig] => [
    name,
    one.type === "duckdb" ? { ...one, path: resolve(folder, one.path ?? join(data_dir, "warehouses")) } : one,
  ]);
  return {
    ...written,
    folder,
    envFile: envFileOf(file),
    data_dir,
    lake: lake.url.startsWith("s3://") ? lake : { ...lake, url: resolve(folder, lake.url) },
    sources: new Map(sources),
    warehouses: new Map(warehouses),
    tables,
  };
}

function mistakesOf(issue: z.core.$ZodIssue): Mistake[] {
  if (issue.code === "unrecognized_keys") {
    return issue.keys.map((key) => ({ path: [...issue.path, key], message: "unknown key. Correct or remove it" }));
  }
  if (issue.code === "invalid_key") return issue.issues.map(({ message }) => ({ path: issue.path, message }));
  if (issue.code === "invalid_union" && issue.message === "Invalid input" && issue.input != null) {
    // Zod says only that no choice fits. The one that was meant is the one that got past the value's type.
    const meant = issue.errors.find((issues) =>
      issues.every(({ code, path }) => code !== "invalid_type" || path.length > 0),
    );
    const issues = meant ?? issue.errors[0] ?? [];
    return issues.flatMap((inner) => mistakesOf({ ...inner, path: [...issue.path, ...inner.path] }));
  }
  if (issue.input === undefined) return [{ path: issue.path, message: "is missing. Add it" }];
  if (issue.input === null) return [{ path: issue.path, message: "has no value. Give it one, or remove it" }];
  const message = issue.message.replace(/^Invalid (input|option): /, "").replace("Invalid discriminator value. E", "e");
  return [{ path: issue.path, message }];
}

/** Where the deepest part of a path that exists is written. */
function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  for (let depth = path.length; depth > 0; depth--) {
    const parent = document.getIn(path.slice(0, depth - 1), true);
    const node = isMap(parent)
      ? parent.items.find(({ key }) => isScalar(key) && key.value === path[depth - 1])?.key
      : document.getIn(path.slice(0, depth), true);
    if (isNode(node) && node.range) return node.range[0];
  }
  return 0;
}
