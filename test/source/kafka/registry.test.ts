import { describe, expect, it, onTestFinished, vi } from "vitest";
import { FatalError } from "../../../src/base/errors.js";
import { Registry } from "../../../src/source/kafka/avro/registry.js";
import { Schemas } from "../../../src/source/kafka/avro/schemas.js";
import { Strays } from "../../../src/source/kafka/avro/strays.js";
import { formatCursor, parseEvidence } from "../../../src/source/kafka/cursor.js";
import { readRecord, schemaIdsOf } from "../../../src/source/kafka/message.js";
import { makeCertificate } from "../../servers/kafka.js";
import { startSchemaRegistry } from "../../servers/schema-registry.js";
import { scratchFolder } from "../../support/folders.js";
import { frame, framed, KEY, record } from "./avro.js";

const LOGIN = { username: "reader", password: "the-password" };

async function setUp(tls = undefined) {
  const server = await startSchemaRegistry({ login: "reader:the-password", tls });
  onTestFinished(server.stop);
  const open = (more = {}, timeoutMs = 5000) =>
    new Registry({ url: `${server.url}/`, ...LOGIN, ...more }, { timeoutMs, pauseMs: 1 });
  const schemas = new Schemas(open(), 10_000);
  const read = async (value, key = null) => {
    const one = { key, value, headers: [] };
    await schemas.load(schemaIdsOf(one));
    return readRecord(one, {}, schemas);
  };
  return { server, open, schemas, read };
}

describe("a schema registry", () => {
  it("gives a schema after those that it refers to, each once", async () => {
    const { server, read } = await setUp();
    const to = (...subjects) => ({ references: subjects.map((subject) => ({ name: subject, subject, version: 1 })) });
    server.add(KEY, "a/key");
    server.add(record("Inner", { key: "Key" }), "inner", to("a/key"));
    const id = server.add(record("Outer", { inner: "Inner", key: "Key" }), "outer", to("inner", "a/key"));
    const { message } = await read(frame(id, [2, 4]));
    expect(JSON.parse(message.body).payload).toEqual({ inner: { key: { id: 1 } }, key: { id: 2 } });
  });

  it.each([
    [[503, "the-password"], "answered 503"],
    [[401, {}], "schema_registry.password"],
    [[403, { error_code: 40301 }], "schema_registry.password"],
    [[404, { error_code: 404 }], "schema_registry.url"],
    [[200, "<html>"], "schema_registry.url"],
    [[302, "", { location: "/schemas/ids/2" }], "schema_registry.url"],
    [[200, "x".repeat(9 * 2 ** 20)], "over 8 MB"],
  ])("is asked three times, and then named: %#", async (answer, advice) => {
    const { server, open } = await setUp();
    server.fault = () => answer;
    const error = await open()
      .find(1)
      .catch((error) => error);
    expect(error.message).toContain(advice);
    expect(error.message).not.toContain("the-password");
    expect(error).not.toBeInstanceOf(FatalError);
    expect(server.calls).toHaveLength(3);
  });

  it("is given up when it hangs", async () => {
    const { server, open } = await setUp();
    server.fault = () => new Promise(() => {});
    await expect(open({}, 20).find(1)).rejects.toThrow("did not answer within 0.02 s");
  });

  it("is reached over TLS, with a client certificate", async () => {
    const { cert, key } = makeCertificate(scratchFolder());
    const { open } = await setUp({ cert, key, ca: cert, requestCert: true });
    await expect(open().find(1)).rejects.toThrow("Set schema_registry.tls.ca");
    expect(await open({ tls: { ca: cert, cert, key } }).find(1)).toEqual({ kind: "unknown" });
  });

  it("is asked again about an unknown id after a while, and about a schema that left the cache", async () => {
    const { server, schemas, read } = await setUp();
    expect((await read(frame(1, [2]))).message.unreadable.code).toBe("avro_unknown_schema");
    server.add("int");
    const later = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 60_000);
    onTestFinished(() => later.mockRestore());
    expect((await read(frame(1, [2]))).message.body).toContain('"payload":1');
    for (let id = 2; id <= 10; id++)
      await schemas.load([server.add({ type: "int", "connect.doc": `${id}`.padEnd(2000) })]);
    expect([schemas.get(1), schemas.get(10)?.id]).toEqual([undefined, 10]);
  });
});

describe("a record", () => {
  it("has its Avro key as JSON, on a tombstone too, and is without a key that cannot be read", async () => {
    const { server, read } = await setUp();
    const { message } = await read(null, framed(server.add(KEY), KEY, { id: 7 }));
    expect([message.body, JSON.parse(message.key).payload]).toEqual(["", { id: 7 }]);
    expect(await read(Buffer.from("{}"), frame(9, [1]))).toEqual({ message: { body: "{}", transport: {} } });
  });

  it.each([
    ["it is not an Avro schema", "syntax", { schemaType: "PROTOBUF" }],
    ["version 1 of gone", "int", { references: [{ subject: "gone", version: 1 }] }],
    ["it cannot be read (unknown type)", { type: "secret" }, {}],
  ])("keeps its bytes when its schema is of no use: %s", async (why, schema, more) => {
    const { server, read } = await setUp();
    const value = frame(server.add(schema, "subject", more), [2]);
    expect((await read(value)).message).toMatchObject({
      body: value.toString("base64"),
      unreadable: { code: "avro_unusable_schema", why: expect.stringContaining(why) },
    });
  });
});

describe("a value that cannot be read", () => {
  async function setUpStrays() {
    const { server, schemas, read } = await setUp();
    server.add("int");
    const [good, cut, unknown] = (
      await Promise.all([frame(1, [2]), frame(1, []), frame(2, [2])].map((value) => read(value)))
    ).map(({ avro }) => avro);
    /** A new run, after these values. */
    const after = (...outcomes) => {
      const strays = new Strays(schemas, [], undefined);
      for (const outcome of outcomes) strays.note(outcome);
      return new Strays(schemas, [], parseEvidence(formatCursor(new Map(), strays.evidence), "kds"));
    };
    const isStray = (strays, ...ahead) =>
      strays.confirm("here", ahead[0], ahead).then(
        () => true,
        (error) => error.message,
      );
    return { server, good, cut, unknown, after, isStray };
  }

  it("is a stray only once the registry has read another, before it or after", async () => {
    const { good, unknown, after, isStray } = await setUpStrays();
    expect(await isStray(after(), unknown)).toContain("add 2 to the source's quarantine_schema_ids");
    expect(await isStray(after(), unknown, good)).toBe(true);
    expect(await isStray(after(good), unknown)).toBe(true);
  });

  it("is no stray when the registry has lost or changed what it knew", async () => {
    const { server, good, unknown, after, isStray } = await setUpStrays();
    server.entries.clear();
    expect(await isStray(after(good), unknown)).toContain("lost no schema");
    server.add("long");
    expect(await isStray(after(good), unknown)).toContain("lost no schema");
  });

  it("is no stray when more than ten in a row have its schema", async () => {
    const { good, cut, unknown, after, isStray } = await setUpStrays();
    expect(await isStray(after(good), ...Array(11).fill(unknown))).toContain("cannot be read");
    expect(await isStray(after(good, ...Array(9).fill(unknown)), unknown)).toBe(true);
    expect(await isStray(after(good, ...Array(10).fill(unknown), good), unknown)).toContain("cannot be read");
    expect(await isStray(after(...Array(10).fill(cut), good), cut)).toBe(true);
    expect(await isStray(after(), ...Array(11).fill(cut), good)).toBe(true);
  });

  it("is read again when its schema has reached the registry meanwhile", async () => {
    const { server, good, unknown, after, isStray } = await setUpStrays();
    server.add("long");
    expect(await isStray(after(good), unknown)).toContain("will be read again");
  });
});
