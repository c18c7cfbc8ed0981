import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { FatalError } from "../../../src/base/errors.js";
import { MAX_MESSAGE_BYTES } from "../../../src/base/limits.js";
import { bodiesOf, numbered } from "../contract.js";
import { eventFolder } from "./folder.js";

describe.each([
  ["plain", (content) => Buffer.from(content)],
  ["gzip", (content) => gzipSync(content, { level: 1 })],
])("a %s file", (_, encode) => {
  it("may have a byte-order mark, CRLF, blank lines and no last newline", async () => {
    const events = await eventFolder({ a: encode('\uFEFF{"a":"é"}\r\n\r\n \t\n\uFEFF{"b":2}\n\n{"c":3}') });
    expect(await events.read()).toEqual(['a:1 {"a":"é"}', 'a:4 {"b":2}', 'a:6 {"c":3}']);
  });

  it.each([false, true])("does not count a last line again when its newline comes (restart: %s)", async (restart) => {
    const events = await eventFolder({ a: encode("{}") });
    expect(await events.read()).toEqual(["a:1 {}"]);
    events.append("a", encode("\r\n[]\n"));
    expect(await events.read({ restart })).toEqual(["a:2 []"]);
  });

  it.each(['{"a":', "12"])("holds back the half-written line %s until a later file exists", async (half) => {
    const events = await eventFolder({ a: encode(`{}\n${half}`) });
    expect(await events.read()).toEqual(["a:1 {}"]);
    expect(events.warnings).toEqual([expect.stringMatching(/"line":2.*unfinished/)]);
    events.write("b", encode("{}\n"));
    expect(await events.read()).toEqual([`a:2 ${half}`, "b:1 {}"]);
  });

  it("gives a line that is not UTF-8 as base64, and its neighbours as text", async () => {
    const bad = Buffer.from('{"a":"é"}', "latin1");
    const { consumer } = await eventFolder({
      a: encode(Buffer.concat([Buffer.from('"é"\n'), bad, Buffer.from("\n{}\n")])),
    });
    const read = await consumer.drain();
    expect(bodiesOf(read)).toEqual(['"é"', bad.toString("base64"), "{}"]);
    expect(read.map(({ unreadable }) => unreadable)).toEqual([undefined, { code: "not_utf8_in_file" }, undefined]);
    expect(read[1].transport).toEqual({ file: "a", line: 2, body_encoding: "base64" });
  });

  it("takes a line at the size limit, and points at those over it", async () => {
    const limit = MAX_MESSAGE_BYTES;
    const lines = ["{}", "x".repeat(limit), "y".repeat(limit + 1), "z".repeat(limit + 3_000_000), "[]"];
    const { consumer, read } = await eventFolder({ a: encode(`${lines.join("\n")}\n`) });
    const messages = await consumer.drain();
    expect(messages.map(({ body }) => body.length)).toEqual([2, limit, 0, 0, 2]);
    expect(messages.filter(({ unreadable }) => unreadable).map(({ transport }) => transport)).toEqual([
      { file: "a", line: 3, offset: limit + 4, bytes: limit + 1 },
      { file: "a", line: 4, offset: 2 * limit + 6, bytes: limit + 3_000_000 },
    ]);
    await consumer.commit(messages.slice(0, 4));
    expect(await read({ restart: true })).toEqual(["a:5 []"]);
  });

  it("gives the outline of an oversized line", async () => {
    const line = (bytes: number) => `{"key":1,"large":"${"x".repeat(bytes)}","op":"u"}\n`;
    const { consumer } = await eventFolder({ a: encode(line(MAX_MESSAGE_BYTES - 27) + line(2 * MAX_MESSAGE_BYTES)) });
    const outlines = (await consumer.drain()).map(({ outline }) => JSON.parse(outline));
    expect(outlines).toEqual(Array(2).fill({ key: 1, large: [], op: "u" }));
  });

  it.each([false, true])("counts an oversized last line once, though it grows (restart: %s)", async (restart) => {
    const events = await eventFolder({ a: encode(`{"a":{"b":"${"x".repeat(MAX_MESSAGE_BYTES + 2_000_000)}"}`) });
    expect(await events.read()).toEqual(["a:1 "]);
    events.append("a", encode(',"c":1}\n[]\n'));
    expect(await events.read({ restart })).toEqual(["a:2 []"]);
  });

  it("gives the same messages however it is cut into writes and runs", async () => {
    const line = fc.constantFrom("{}", '{"a":"é🍔"}', "", " ", "12", "oops", `{"a":"${"x".repeat(20_000)}"}`);
    const step = fc.record({ bytes: fc.oneof(fc.nat(12), fc.nat(30_000)), restart: fc.boolean(), keep: fc.nat(3) });
    const property = fc.asyncProperty(
      fc.array(line),
      fc.constantFrom("\n", "\r\n"),
      fc.array(step),
      async (lines, end, steps) => {
        const { consumer, append } = await eventFolder({ a: "" });
        let unwritten = encode(`\uFEFF${lines.map((text) => text + end).join("")}`);
        const got = [];
        for (const { bytes, restart, keep } of [...steps, { bytes: unwritten.length, restart: false }]) {
          append("a", unwritten.subarray(0, bytes));
          unwritten = unwritten.subarray(bytes);
          const window = (await consumer.drain()).slice(0, restart ? keep : undefined);
          await consumer.commit(window);
          got.push(...window.map(({ transport, body }) => [transport.line, body]));
          if (restart) await consumer.restart();
        }
        await consumer.close();
        expect(got).toEqual(lines.flatMap((text, index) => (text.trim() ? [[index + 1, text]] : [])));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });

  it("keeps lines whole across blocks, and resumes deep inside", async () => {
    const lines = Array.from(
      { length: 9000 },
      (_, index) => `"${index}${randomBytes(150).toString("hex")}${index > 6000 ? "é" : ""}"`,
    );
    const { consumer } = await eventFolder({ a: encode(lines.join("\n")) });
    const read = await consumer.drain();
    expect(bodiesOf(read)).toEqual(lines);
    await consumer.commit(read.slice(0, 7777));
    expect(bodiesOf(await (await consumer.restart()).drain())).toEqual(lines.slice(7777));
  });
});

describe("a gzip file", () => {
  const whole = gzipSync(`${numbered(0, 5000).join("\n")}\n`);

  it("that is cut short stops the source before a later file, and goes on once it is whole", async () => {
    const events = await eventFolder({ a: whole.subarray(0, 4000) });
    const first = await events.read();
    expect(first.length).toBeGreaterThan(0);
    events.write("b", "{}\n");
    await expect(events.read()).rejects.toThrow(/a is not a whole gzip file: it is cut short/);
    events.write("a", whole);
    expect([...first, ...(await events.read({ restart: true }))].map((line) => line.split(" ")[1])).toEqual([
      ...numbered(0, 5000),
      "{}",
    ]);
  });

  it.each([
    ["a wrong checksum", Buffer.concat([whole.subarray(0, -8), Buffer.alloc(8, 1)])],
    ["text after its end", Buffer.concat([whole, Buffer.from("{}\n")])],
    ["zeros and more events after its end", Buffer.concat([whole, Buffer.alloc(9), whole])],
  ])("with %s stops the source", async (_, content) => {
    await expect((await eventFolder({ a: content })).read()).rejects.toThrow(FatalError);
  });
});
