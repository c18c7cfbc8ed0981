import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { messageOf, UsageError } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import type { RedshiftConfig } from "../../config/warehouses.js";
import type { Lake } from "../../lake/lake.js";
import { areaPrefix, type LakePath, loadPath } from "../../lake/paths.js";
import type { MappedTenant } from "../../model/mapped-tenant.js";
import { BOOKKEEPING } from "../catalog.js";
import type { TablePlan } from "../plan.js";
import { type Connection, MAX_TIMEOUT_MS } from "../server/connection.js";
import type { Server, TransactionKind } from "../server/server.js";
import { qualify, type TenantSpace } from "../server/space.js";
import { columnList } from "../statements.js";
import type { Row } from "../table-builder.js";
import type { Target } from "../warehouse.js";
import { fitsKey, parse, redshift, VARCHAR } from "./dialect.js";
import { moveKeysOff } from "./keys.js";
import { endFrozenLoad, endSessions } from "./sessions.js";

const STAGE = "_cdc_stage";
const FILE_LENGTH = 16 * 1024 * 1024;
const CONTROLS_PUBLIC = `select u.usesuper or u.usesysid = n.nspowner from pg_user u, pg_namespace n
  where u.usename = current_user and n.nspname = 'public'`;
const { literal } = redshift;

export function redshiftServer(config: RedshiftConfig, lake: Lake, log: Log): Server {
  const stager = new Stager(config, lake, log);
  return {
    dialect: redshift,
    ownDatabases: ["dev", "template0", "template1", "padb_harvest", "awsdatacatalog"],
    // A timeout does not hold for the statements that are sent along with it.
    startSession: (timeoutMs: number): string[] => [`set statement_timeout to ${Math.min(timeoutMs, MAX_TIMEOUT_MS)}`],
    begin: (kind: TransactionKind): string[] => [
      kind === "write" ? "begin" : "begin read only",
      "set timezone to 'UTC'",
      "set datestyle to 'ISO'",
      "set extra_float_digits to 2",
    ],
    createDatabase: (database: string): string => `create database ${database}`,
    endSessions,
    dropDatabase: (database: string): string => `drop database ${database}`,
    outsideDependents: `select distinct vn.nspname || '.' || v.relname from pg_depend d
      join pg_class t on t.oid = d.refobjid join pg_namespace tn on tn.oid = t.relnamespace
      join pg_rewrite r on r.oid = d.objid
      join pg_class v on v.oid = r.ev_class join pg_namespace vn on vn.oid = v.relnamespace
      where tn.nspname = $1 and vn.oid <> tn.oid order by 1`,
    tableDependents: `select distinct vn.nspname || '.' || v.relname, a.attname from pg_depend d
      join pg_class t on t.oid = d.refobjid join pg_namespace tn on tn.oid = t.relnamespace
      join pg_rewrite r on r.oid = d.objid
      join pg_class v on v.oid = r.ev_class join pg_namespace vn on vn.oid = v.relnamespace
      left join pg_attribute a on a.attrelid = t.oid and a.attnum = d.refobjsubid
      where tn.nspname = $1 and t.relname = $2 order by 1`,
    lockLedger: (table: string): string => `lock table ${table}`,
    endFrozenLoad,
    beforeRetype: moveKeysOff,
    keepingViews: (): Promise<void> => Promise.reject(new Error("on Redshift, only a view WITH NO SCHEMA BINDING can")),
    async scrub(connection: Connection, space: TenantSpace, name: string, begin: readonly string[]): Promise<[]> {
      const table = qualify(space, name);
      // VACUUM cannot run in a transaction, and by default it leaves up to one deleted row in twenty.
      await connection.run([`vacuum delete only ${table} to 100 percent`]);
      // By default, a table of which less than a tenth has changed is skipped.
      await connection.run([...begin, "set analyze_threshold_percent to 0", `analyze ${table}`, "commit"]);
      return [];
    },
    // Any user can connect, and at first create tables. A login with no say over the schema needs that right itself.
    async seal(connection: Connection): Promise<void> {
      if ((await connection.rows(CONTROLS_PUBLIC))[0]?.[0] !== "t") return;
      await connection.run(["revoke create on schema public from public"]);
    },
    // Redshift has no right to connect, and no lock that readers share.
    allowConnect: (): string[] => [],
    denyConnect: (): string[] => [],
    lockForReading: (): string[] => [],
    // Nor has it advisory locks, so a query that loses the race to log in tries again.
    lockReader: (): string[] => [],
    noPassword: "password disable",
    async write(connection: Connection, table: string, plan: TablePlan, { tenant }: Target): Promise<void> {
      const rows = stagedRows(plan);
      if (rows.length === 0) return;
      const types = [...BOOKKEEPING.map(() => VARCHAR), ...plan.after.columns.map(({ sqlType }) => sqlType)];
      const columns = types.map((_, at) => `c${at} varchar(${widthOf(rows, at)})`);
      await connection.run([`create temporary table ${STAGE} (op char(1), ${columns.join(", ")})`]);
      await stager.copy(connection, tenant, rows);
      // Redshift ignores trailing spaces when it compares, unless something follows them.
      const matches = BOOKKEEPING.map((name, at) => `${table}.${name} || '.' = ${STAGE}.c${at} || '.'`);
      const values = types.map((type, at) => parse(`c${at}`, type));
      await connection.run([
        ...(plan.replaced.length > 0 ? [`delete from ${table} using ${STAGE} where ${matches.join(" and ")}`] : []),
        `insert into ${table} (${columnList(plan.after)}) select ${values.join(", ")} from ${STAGE} where op = 'u'`,
        `drop table ${STAGE}`,
      ]);
    },
  };
}

interface Staged {
  readonly op: "u" | "d";
  readonly row: Row;
}

function stagedRows({ replaced, rows }: TablePlan): Staged[] {
  const upserted = new Set(rows.map((row) => JSON.stringify(row.slice(0, BOOKKEEPING.length))));
  // A key that is too long was never loaded, and would fail the COPY.
  const removed = replaced.filter(({ key }) => fitsKey(key)).map(({ source, account, key }) => [source, account, key]);
  return [
    ...removed.filter((row) => !upserted.has(JSON.stringify(row))).map((row): Staged => ({ op: "d", row })),
    ...rows.map((row): Staged => ({ op: "u", row })),
  ];
}

/** A query sets aside each column's declared width, and Redshift refuses a table whose rows could be too wide. */
function widthOf(rows: readonly Staged[], at: number): number {
  return rows.reduce((width, { row }) => Math.max(width, Buffer.byteLength(row[at] ?? "")), 1);
}

/** Every value is a string, as COPY can lose the digits of a bare number. */
function* jsonFiles(rows: readonly Staged[]): Generator<string> {
  let file = "";
  for (const { op, row } of rows) {
    file += `{"op":"${op}"`;
    for (const [at, text] of row.entries()) if (text != null) file += `,"c${at}":${JSON.stringify(text)}`;
    file += "}\n";
    if (file.length >= FILE_LENGTH) {
      yield file;
      file = "";
    }
  }
  if (file !== "") yield file;
}

function explainDenial(error: unknown): never {
  if (!/access ?denied|forbidden|not authorized/i.test(messageOf(error))) throw error;
  const next =
    "Attach iam_role to the cluster, with s3:GetObject under load/, and kms:Decrypt if KMS encrypts the lake";
  throw new Error(`${messageOf(error)}. ${next}`);
}

/** Takes rows to the staging table by way of the lake. It runs only while the tenant's ledger is locked. */
class Stager {
  /** Tenants with nothing left under load/, as far as this process knows. */
  readonly #tidy = new Set<string>();

  constructor(
    private readonly config: RedshiftConfig,
    private readonly lake: Lake,
    private readonly log: Log,
  ) {}

  async copy(connection: Connection, tenant: MappedTenant, rows: readonly Staged[]): Promise<void> {
    const loadId = randomUUID();
    const manifest = loadPath(tenant, loadId, "manifest.json");
    if (!this.lake.locate(manifest).startsWith("s3://")) {
      throw new UsageError("Redshift loads from S3. Set lake to an s3:// URL");
    }
    const paths: LakePath[] = [];
    try {
      for (const file of jsonFiles(rows)) {
        const path = loadPath(tenant, loadId, `${paths.length}.json.gz`);
        paths.push(path);
        await this.lake.put(path, await promisify(gzip)(file, { level: 1 }));
      }
      const entries = paths.map((path) => ({ url: this.lake.locate(path), mandatory: true }));
      await this.lake.put(manifest, Buffer.from(JSON.stringify({ entries })));
      await connection.run([this.#copyStatement(manifest)]).catch(explainDenial);
      const count = (await connection.rows(`select count(*) from ${STAGE}`))[0]?.[0];
      if (Number(count) !== rows.length) throw new Error(`Redshift's COPY read ${count} of ${rows.length} rows`);
    } finally {
      await this.#remove(tenant, [...paths, manifest], connection.broken);
    }
  }

  #copyStatement(manifest: LakePath): string {
    const { iam_role, region } = this.config;
    const access = `iam_role ${iam_role === "default" ? iam_role : literal(iam_role)}${region ? ` region ${literal(region)}` : ""}`;
    const format = "manifest format as json 'auto' gzip compupdate off statupdate off";
    return `copy ${STAGE} from ${literal(this.lake.locate(manifest))} ${access} ${format}`;
  }

  /** Also removes, once, what a killed process left. That needs the lock, so that no other load is using it. */
  async #remove(tenant: MappedTenant, paths: LakePath[], lockLost: boolean): Promise<void> {
    const { tenantId } = tenant;
    try {
      if (!lockLost && !this.#tidy.has(tenantId)) {
        for await (const path of this.lake.list(areaPrefix(tenant, "load")))
          if (!paths.includes(path)) paths.push(path);
        this.#tidy.add(tenantId);
      }
      await this.lake.remove(paths);
    } catch (error) {
      this.#tidy.delete(tenantId);
      this.log.warn({ tenant: tenantId, error: messageOf(error) }, "files stay under load/ until the next load");
    }
  }
}
