import { FatalError, messageOf } from "../../base/errors.js";
import { quoteName } from "../dialect.js";
import type { Connection } from "./connection.js";
import { DENIED, hasCode, IN_USE, retrying } from "./faults.js";
import type { Place } from "./place.js";
import { hasReader } from "./reader.js";
import type { Server } from "./server.js";
import { hasDatabase, hasSchema, type Survey } from "./survey.js";

/** Drops a place that loads made, and its reader role. `home` is connected to the URL's database. */
export async function dropPlace(server: Server, home: Connection, place: Place, found: Survey): Promise<void> {
  const [database, role] = [quoteName(place.database), quoteName(place.reader)];
  const ownDatabase = place.isolation === "database";
  if (await (ownDatabase ? hasDatabase : hasSchema)(home, place)) {
    // Nothing was loaded, so it is someone else's and holds nothing to erase.
    if (!found.marked && found.loaded.length === 0) return;
    assertAllOurs(place, found);
    if (ownDatabase) await dropDatabase(server, home, place);
    else {
      await assertNoDependents(server, home, place);
      await home.run([`drop schema if exists ${quoteName(place.schema)} cascade`]);
    }
  }
  if (!(await hasReader(home, place))) return;
  await home.run([...(ownDatabase ? [] : server.denyConnect(database, role)), `drop user ${role}`]);
}

async function dropDatabase(server: Server, home: Connection, place: Place): Promise<void> {
  const attempt = async (): Promise<void> => {
    await home.run(server.endSessions(place));
    await home.run([server.dropDatabase(quoteName(place.database))]);
  };
  // A session takes a moment to end, and another may begin meanwhile.
  await retrying(attempt, (error) => hasCode(error, [IN_USE])).catch((error: unknown) => {
    if (!hasCode(error, [IN_USE, DENIED])) throw error;
    throw new FatalError(
      `the database "${place.name}" cannot be dropped (${messageOf(error)}). ` +
        "The login must own it, and be allowed to end the sessions in it. Or end those yourself",
    );
  });
}

function assertAllOurs({ isolation, name }: Place, { marked, foreign, guest }: Survey): void {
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
async function assertNoDependents(server: Server, home: Connection, place: Place): Promise<void> {
  const names = (await home.rows(server.outsideDependents, [place.schema])).map(([name]) => name);
  if (names.length === 0) return;
  throw new FatalError(
    `the schema "${place.name}" is used from outside it, by ${names.join(", ")}. ` +
      "Drop each, or change it to do without this schema",
  );
}
