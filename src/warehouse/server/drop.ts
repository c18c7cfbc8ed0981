import { FatalError, messageOf } from "../../base/errors.js";
import { quoteName } from "../dialect.js";
import type { Connection } from "./connection.js";
import { DENIED, hasCode, IN_USE, retrying } from "./faults.js";
import { hasReader } from "./reader.js";
import type { Server } from "./server.js";
import type { TenantSpace } from "./space.js";
import { hasDatabase, hasSchema, type Survey } from "./survey.js";

/** Drops a space that loads made, and its reader role. `home` is connected to the URL's database. */
export async function dropSpace(server: Server, home: Connection, space: TenantSpace, found: Survey): Promise<void> {
  const [database, role] = [quoteName(space.database), quoteName(space.reader)];
  const ownDatabase = space.isolation === "database";
  if (await (ownDatabase ? hasDatabase : hasSchema)(home, space)) {
    // Nothing was loaded, so it is someone else's and holds nothing to erase.
    if (!found.marked && found.loaded.length === 0) return;
    assertAllOurs(space, found);
    if (ownDatabase) await dropDatabase(server, home, space);
    else {
      await assertNoDependents(server, home, space);
      await home.run([`drop schema if exists ${quoteName(space.schema)} cascade`]);
    }
  }
  if (!(await hasReader(home, space))) return;
  await home.run([...(ownDatabase ? [] : server.denyConnect(database, role)), `drop user ${role}`]);
}

async function dropDatabase(server: Server, home: Connection, space: TenantSpace): Promise<void> {
  const attempt = async (): Promise<void> => {
    await home.run(server.endSessions(space));
    await home.run([server.dropDatabase(quoteName(space.database))]);
  };
  // A session takes a moment to end, and another may begin meanwhile.
  await retrying(attempt, (error) => hasCode(error, [IN_USE])).catch((error: unknown) => {
    if (!hasCode(error, [IN_USE, DENIED])) throw error;
    throw new FatalError(
      `the database "${space.name}" cannot be dropped (${messageOf(error)}). ` +
        "The login must own it, and be allowed to end the sessions in it. Or end those yourself",
    );
  });
}

function assertAllOurs({ isolation, name }: TenantSpace, { marked, foreign, guest }: Survey): void {
  if (guest !== undefined) {
    throw new FatalError(
      `the ${isolation} "${name}" also holds a state or another tenant, in the schema ${guest}. ` +
        "Move that out, or drop this tenant's tables and ledger by hand",
    );
  }
  if (!marked && foreign.length > 0) {
    throw new FatalError(
      `the ${isolation} "${name}" has no ledger, and holds ${foreign[0]}, which tenant-cdc did not load. ` +
        `Drop the ${isolation} by hand, or only its tables that have a _cdc_key`,
    );
  }
}

/** The cascade is for what users made inside the schema, but would not stop there. */
async function assertNoDependents(server: Server, home: Connection, space: TenantSpace): Promise<void> {
  const names = (await home.rows(server.outsideDependents, [space.schema])).map(([name]) => name);
  if (names.length === 0) return;
  throw new FatalError(
    `the schema "${space.name}" is used from outside it, by ${names.join(", ")}. ` +
      "Drop each, or change it to do without this schema",
  );
}
