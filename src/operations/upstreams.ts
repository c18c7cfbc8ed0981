import { messageOf, UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { upstreamOf } from "../source/open.js";
import type { Released, TableProgress, Upstream } from "../source/upstream.js";
import { audit } from "../state/audit.js";
import { interruptRouters } from "../state/meta.js";
import { addSnapshotRequest } from "../state/snapshot-requests.js";
import { readSource, readSources } from "../state/sources.js";
import { type Control, requireSource } from "./control.js";

// What operators ask of a source that reads its database directly.

export interface UpstreamStatus {
  readonly source: string;
  /** Null if the database keeps none for this source, or could not be asked. */
  readonly held_log_bytes: number | null;
  /** Why it could not be asked. */
  readonly error: string | null;
  readonly tables: readonly TableProgress[];
}

export function findUpstream(config: Config, source: string): Upstream | undefined {
  return upstreamOf(source, config.sources.get(source), config.tables);
}

function requireUpstream(config: Config, source: string, otherwise: string): Upstream {
  requireSource(config, source);
  const upstream = findUpstream(config, source);
  if (upstream === undefined) throw new UsageError(`Source ${source} reads Debezium's stream. ${otherwise}`);
  return upstream;
}

async function upstreamsOf({
  config,
  state,
}: Pick<Control, "config" | "state">): Promise<[string, Upstream, TableProgress[]][]> {
  const cursors = new Map((await readSources(state)).map(({ name, progress }) => [name, progress.cursor]));
  return [...config.sources.keys()].flatMap((source) => {
    const upstream = findUpstream(config, source);
    return upstream === undefined ? [] : [[source, upstream, upstream.progress(cursors.get(source) ?? null)]];
  });
}

/** It reads only the state. */
export async function readTableProgress(control: Pick<Control, "config" | "state">): Promise<TableProgress[]> {
  return (await upstreamsOf(control)).flatMap(([, , tables]) => tables);
}

/** Each database is asked itself, since its log grows most when no run is there to report it. */
export async function readUpstreams(control: Pick<Control, "config" | "state">): Promise<UpstreamStatus[]> {
  return Promise.all(
    (await upstreamsOf(control)).map(async ([source, upstream, tables]) => {
      try {
        return { source, held_log_bytes: await upstream.heldLogBytes(), error: null, tables };
      } catch (error) {
        return { source, held_log_bytes: null, error: messageOf(error), tables };
      }
    }),
  );
}

/** Has the tables read again, or all of them. Gives those. */
export async function requestSnapshot(control: Control, source: string, named: readonly string[]): Promise<string[]> {
  const { config, state, actor } = control;
  requireUpstream(config, source, 'Ask Debezium for a snapshot, and then see "tenant-cdc sweep".');
  const unknown = named.find((table) => !config.tables.has(table));
  if (unknown !== undefined) {
    throw new UsageError(`"${unknown}" is not under tables. Use one of: ${[...config.tables.keys()].join(", ")}.`);
  }
  const record = await readSource(state, source);
  if (record === undefined) {
    throw new UsageError(`Source ${source} has not run yet. "tenant-cdc run" starts with a snapshot of every table.`);
  }
  const tables = [...new Set(named.length > 0 ? named : config.tables.keys())];
  await state.transaction(async (sql) => {
    await interruptRouters(sql);
    await addSnapshotRequest(sql, record.id, named.length > 0 ? tables : null);
    await audit(sql, actor, "snapshot", { source, tables });
  });
  return tables;
}

export async function releaseUpstream({ config, state, actor }: Control, source: string): Promise<Released> {
  const released = await requireUpstream(config, source, "Its slot is Debezium's to drop.").release();
  const { slot, publication } = released;
  if (slot !== null || publication !== null)
    await audit(state, actor, "sources release", { source, slot, publication });
  return released;
}
