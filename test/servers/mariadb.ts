import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import mysql from "mysql2/promise";
import { freePort, until } from "./process.js";

/** A throwaway server on loopback, from Debian's package, with the row binlog that Debezium reads. */
export async function startMariadb(moreOptions: string[] = []) {
  const folder = mkdtempSync(join(tmpdir(), "tenant-cdc-mariadb-"));
  const port = await freePort();
  const common = ["--no-defaults", `--datadir=${folder}/data`, `--user=${userInfo().username}`];
  const small = ["--innodb-log-file-size=16M", "--innodb-buffer-pool-size=64M", "--innodb-flush-log-at-trx-commit=0"];
  await promisify(execFile)("mariadb-install-db", [...common, ...small, "--skip-test-db", "--skip-name-resolve"]);
  writeFileSync(
    join(folder, "init.sql"),
    "create user tester@'127.0.0.1' identified by 'test-password';\ngrant all on *.* to tester@'127.0.0.1' with grant option;\n",
  );
  const options = [
    `--port=${port}`,
    "--bind-address=127.0.0.1",
    "--skip-name-resolve",
    `--socket=${folder}/socket`,
    `--log-error=${folder}/log`,
    `--init-file=${folder}/init.sql`,
    "--character-set-server=utf8mb4",
    "--default-time-zone=+00:00",
    "--server-id=1",
    "--log-bin=binlog",
    "--binlog-format=ROW",
    "--binlog-row-image=FULL",
    ...moreOptions,
  ];
  const server = spawn("/usr/sbin/mariadbd", [...common, ...small, ...options], { stdio: "ignore" });
  const exited = once(server, "exit");

  const url = (database = "") => `mysql://tester:test-password@127.0.0.1:${port}/${database}`;
  /** Runs one or more statements. Gives the rows of a single one, with dates and long numbers as text. */
  const query = async (sql: string, database = "") => {
    const settings = { multipleStatements: true, dateStrings: true, supportBigNumbers: true };
    const connection = await mysql.createConnection({ uri: url(database), ...settings });
    const [rows] = await connection.query<mysql.RowDataPacket[]>(sql).finally(() => connection.end());
    return rows;
  };
  const stop = async () => {
    server.kill("SIGKILL");
    await exited;
    rmSync(folder, { recursive: true, force: true });
  };
  await until("MariaDB", () => query("select 1")).catch(async (cause) => {
    const log = readFileSync(join(folder, "log"), "utf8");
    await stop();
    throw new Error(`MariaDB did not start:\n${log}`, { cause });
  });
  return { port, url, query, stop };
}
