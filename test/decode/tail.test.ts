import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { envelopeOf } from "../../src/decode/envelope.js";
import { mergeRank } from "../../src/decode/merge-rank.js";
import { readTail } from "../../src/decode/tail.js";
import { withDigits } from "../support/events.js";

const position = fc.oneof(fc.integer({ min: 0, max: 2000 }), fc.maxSafeNat());
const name = fc.oneof({ arbitrary: fc.stringMatching(/^[a-z_é]{1,20}$/), weight: 9 }, fc.string({ unit: "binary" }));
const hexLsn = fc.stringMatching(/^[0-9a-f]{8}:[0-9a-f]{8}:[0-9a-f]{4}$/);
const record = <T>(model: { [K in keyof T]: fc.Arbitrary<T[K]> }) => fc.record(model, { noNullPrototype: true });
const binlog = {
  table: name,
  server_id: fc.nat(),
  gtid: fc.option(fc.uuid()),
  file: fc.constantFrom("", "mysql-bin.000007"),
  pos: position,
  row: fc.nat(3),
  thread: fc.option(fc.nat()),
  query: fc.option(name, { freq: 2 }),
};

/** The members of `source` that each connector writes after those that all have. */
const CONNECTORS: Record<string, fc.Arbitrary<object>> = {
  postgresql: fc
    .tuple(
      record({ schema: name, table: name, txId: fc.option(fc.nat()), lsn: fc.nat(2000) }),
      fc.constantFrom({}, { origin: null, origin_lsn: null }, { origin: "east", origin_lsn: 7 }),
    )
    .map(([own, origin]) => ({ ...own, xmin: null, ...origin })),
  mysql: record(binlog),
  TiCDC: record({ ...binlog, commit_ts: fc.constant("#447507027004751877") }),
  sqlserver: record({ schema: name, table: name, change_lsn: hexLsn, commit_lsn: hexLsn, event_serial_no: fc.nat(2) }),
  oracle: record({
    schema: name,
    table: name,
    txId: name,
    scn: position.map(String),
    commit_scn: position.map(String),
  }),
};

/** As Debezium writes it, in versions with and without the finer times. */
const tailsOf = (connector: string) =>
  record({
    name,
    db: name,
    own: CONNECTORS[connector],
    snapshot: fc.constantFrom("false", "true", "first", "last_in_data_collection", "incremental", null),
    previous: fc.option(position.map(String)),
    time: fc.integer({ min: 0, max: 2e12 }),
    op: fc.constantFrom("c", "r", "u", "d", "t", "m"),
    finer: fc.constantFrom({}, { ts_us: 1, ts_ns: "#1800000000000000001" }),
    transaction: fc.constantFrom(null, { id: "571:53195832", total_order: 1, data_collection_order: 1 }),
  }).map(({ name, db, own, snapshot, previous, time, op, finer, transaction }) => {
    const sequence = "lsn" in own ? JSON.stringify([previous, String(own.lsn)]) : null;
    const source = { version: "3.6.1.Final", connector, name, ts_ms: time, snapshot, db, sequence, ...finer, ...own };
    return `,${withDigits({ source, transaction, op, ts_ms: time, ...finer }).slice(1)}`;
  });

const IMAGES = '{"before":null,"after":{"id":1}';

/** Tells whether the fast path took it. A space in front of a message sends it down the general path. */
function expectAlike(tail: string) {
  const matched = readTail(tail, 0, "name");
  if (matched === undefined) return false;
  const parsed = envelopeOf({ body: ` ${IMAGES}${tail}`, transport: {} });
  expect(parsed).toMatchObject({ kind: "change", ...matched });
  return true;
}

describe.each(Object.keys(CONNECTORS))("the usual source block of %s", (connector) => {
  test("is matched, and reads as it would if parsed", () => {
    const matched = fc.sample(tailsOf(connector), { seed: 1, numRuns: 500 }).filter(expectAlike);
    expect(matched.length).toBeGreaterThan(125);
  });

  test("reads alike with any character changed, added or removed", () => {
    const damaged = fc
      .tuple(
        tailsOf(connector),
        fc.nat(),
        fc.constantFrom("", "0", "9", '"', "\\", "\n", ",", "}", "-", "."),
        fc.nat(1),
      )
      .map(([text, at, put, cut]) => text.slice(0, at % text.length) + put + text.slice((at % text.length) + cut));
    const matched = fc.sample(damaged, { seed: 1, numRuns: 3000 }).filter(expectAlike);
    expect(matched.length).toBeGreaterThan(30);
  });

  test("gives a message its rank in a merge, even if the row holds another event", () => {
    const tails = fc.sample(tailsOf(connector), { seed: 1, numRuns: 100 });
    for (const [at, tail] of tails.entries()) {
      const body = at % 2 === 0 ? IMAGES + tail : `{"before":null,"after":{"id":1${tails[at - 1]}${tail}`;
      expect(mergeRank({ body, transport: {} })).toEqual(mergeRank({ body: ` ${body}`, transport: {} }));
      expect(() => mergeRank({ body: `{"schema":{?},"payload":${body}}`, transport: {} })).not.toThrow();
    }
  });

  test("gives an account field that the match leaves out", () => {
    const tail = fc.sample(tailsOf(connector), { seed: 1, numRuns: 50 }).find(expectAlike);
    const envelope = envelopeOf({ body: IMAGES + tail, transport: {} }, "connector");
    expect(envelope).toMatchObject({ source: { connector } });
  });
});
