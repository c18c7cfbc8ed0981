import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { MAX_MESSAGE_BYTES } from "../../../src/base/limits.js";
import { Fingerprint } from "../../../src/source/file/fingerprint.js";
import { bodiesOf } from "../contract.js";
import { eventFolder } from "./folder.js";
import { envelope, event, FORMS, keyOf, LAYOUTS, split } from "./layouts.js";

const [a, b, c] = [event(1), event(2), event(3)];
const bodies = (content: string) => bodiesOf(split(content));
/** Without a later file, as `run --once` and `check` read it. */
const bodiesSoFar = (content: string) => bodiesOf(split(content, [], "possibly"));
/** Spaces and a comma at the point of a cut cannot be told from the layout's own. */
const trimmed = (texts: string[]) => texts.map((text) => text.replace(/[\s,]+$/, ""));

function isJson(text: string) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

describe.each(Object.entries(LAYOUTS))("%s", (_, { print, join, keyed }) => {
  it.each(Object.entries(FORMS))("gives each %s event, and its neighbours wherever it is cut short", (_, form) => {
    const texts = [1, 2, 3, 4].map((id) => print(form(id)));
    const characters = [...texts[1]];
    for (let length = 1; length <= characters.length; length++) {
      const written = texts.with(1, characters.slice(0, length).join(""));
      expect(trimmed(bodiesSoFar(join(written))), written[1]).toEqual(trimmed(written));
    }
  });

  it("gives garbage as one message", () => {
    for (const garbage of ["upstream connect error", "\0\0\0", '{"printer":"expo"}', "{oops}", "42", '"text"']) {
      const texts = [print(envelope(1)), garbage, print(envelope(2)), print(envelope(3))];
      const read = bodiesSoFar(join(texts));
      expect(read.with(1, "")).toEqual(texts.with(1, ""));
      expect(read[1]).toContain(garbage);
    }
  });

  it("gives the same messages however it is cut into blocks, writes and runs", () => {
    const one = fc.record({ form: fc.constantFrom(...Object.values(FORMS)), cut: fc.option(fc.nat(400), { freq: 2 }) });
    const step = fc.record({
      bytes: fc.oneof(fc.nat(3), fc.nat(400)),
      pause: fc.boolean(),
      keep: fc.option(fc.nat(3), { nil: undefined, freq: 2 }),
    });
    const steps = fc.array(step, { maxLength: 60, size: "max" });
    const property = fc.property(fc.array(one), steps, (events, steps) => {
      const texts = events.map(({ form, cut }, id) => print(form(id)).slice(0, cut === null ? undefined : cut + 1));
      const content = join([print(envelope(0)), ...texts]);
      // A dump's first key cannot be told from a last line with no newline.
      const first = { bytes: keyed ? content.indexOf("before") : 0 };
      expect(split(content, [first, ...steps])).toEqual(split(content));
    });
    fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it("is followed as a gzip file grows, and resumes from the cursor after any message", async () => {
    const texts = [0, 1, 2, 3, 4].map((id) => print(envelope(id)));
    const { consumer, append } = await eventFolder({ a: "" });
    const content = Buffer.from(join(texts));
    const read = [];
    for (let at = 0; at < content.length; at += 330) {
      append("a", gzipSync(content.subarray(at, at + 330)));
      for (let next = await consumer.drain(); next.length > 0; next = await (await consumer.restart()).drain()) {
        await consumer.commit(next.slice(0, 1));
        read.push([next[0].body, next[0].key]);
      }
    }
    expect(read).toEqual(texts.map((text, index) => [text, keyed ? keyOf(index) : undefined]));
  });
});

describe.each(["nothing between", "an array on one line", "an indented array", "the console consumer"])(
  "%s",
  (name) => {
    const { print, join, keyed } = LAYOUTS[name];

    it("outlines an oversized event, and reads those around it", () => {
      const large = { ...envelope(2), after: { id: 2, large: "x".repeat(MAX_MESSAGE_BYTES + 3_000_000) } };
      const texts = [envelope(1), large, envelope(3)].map(print);
      const content = Buffer.from(join(texts));
      const read = split(content, [{ bytes: 19_000_000, keep: 1 }], "possibly");
      expect(bodiesOf(read)).toEqual(texts.with(1, ""));
      const { outline, transport, key } = read[1];
      expect(JSON.parse(outline)).toEqual({ ...large, after: { id: 2, large: [] } });
      expect([transport.offset, transport.bytes]).toEqual([content.indexOf(texts[1].slice(0, 80)), texts[1].length]);
      expect(key).toBe(keyed ? keyOf(1) : undefined);
    });
  },
);

it("reads a line far over the size limit in small chunks, though a cut event could hold all the rest", async () => {
  const large = JSON.stringify({ ...envelope(1), after: { id: 1, large: "x".repeat(100_000) } });
  const cut = '{"schema":{"fields":[{"type":"int32"}';
  const { consumer } = await eventFolder({ a: `[${[a, cut, ...Array(250).fill(large)].join(",")}]` });
  const chunks = [];
  for (let chunk = await consumer.source.read(0); !chunk.drained; chunk = await consumer.source.read(0)) {
    chunks.push(chunk.messages.map(({ body }) => body.length));
  }
  expect(chunks.flat()).toEqual([a.length, cut.length, ...Array(250).fill(large.length)]);
  expect(Math.max(...chunks.map(({ length }) => length))).toBeLessThan(25);
});

describe("JSON lines", () => {
  const malformed = [
    ...["{", "}", "]", "[]", "[1,2]", "[1,", '[{"a":1},{"a":2}]', ",", "42", "null", '"text"', '"cut', "  indented"],
    ...['{"a":', '{"a":[', '{"a":1,', '{"a":1}}', '{"a":1} x', '{"a":1};', "{'a': 1}", "{{{{", "a\tb", "error:null"],
    ...["% ERROR: Local: Broker transport failure", "[INFO] started", "Offset:7\t", "[".repeat(500)],
    ...[`${a} x`, `${a}}`, `12:00:01 INFO ${a}`, `WARN: ${a}`, a.slice(20), a.replace('"after":', '"after"')],
    '{"after":{"document":"{"a":1}"}}',
    '{"before":null,"after":{"before":null,"op":"c","__op":"c"},"source',
    JSON.stringify(FORMS.wrapped(1)).slice(0, -1),
  ];

  it("has one message for each line, whichever malformed lines are neighbours", () => {
    for (const first of malformed) {
      for (const second of malformed) {
        const lines = [a, first, second, b];
        if (isJson(`${first}\n${second}`)) continue;
        const read = split(`${lines.join("\n")}\n`).map(({ body, transport }) => [transport.line, body]);
        expect(read).toEqual(lines.map((line, index) => [index + 1, line]));
      }
    }
  });

  it("does not wait after a malformed line that has its newline", () => {
    for (const line of malformed.slice(1)) expect(bodiesSoFar(`${a}\n${line}\n`)).toEqual([a, line]);
    expect(bodiesSoFar(`{"before":\n${a}`)).toEqual(['{"before":', a]);
  });

  it("keeps a carriage return within garbage", () => {
    expect(bodies(`${a}\n10%\r20%\n${b}\n`)).toEqual([a, "10%\r20%", b]);
  });

  it("frees an event that a restarted writer put after a cut one, and says where it is", () => {
    for (const cut of ['{"before":null,"aft', '{"before":null,"after":', '{"ts_ms":']) {
      expect(split(`${cut}${b}\n${c}\n`)).toEqual([
        { body: cut, transport: { file: "a", line: 1 } },
        { body: b, transport: { file: "a", line: 1, offset: cut.length } },
        { body: c, transport: { file: "a", line: 2 } },
      ]);
    }
  });
});

it.each([
  ["an empty array", "[]\n", []],
  ["an empty indented array", "[\n]\n", []],
  ["arrays in turn", `[${a}]\n[${b}][${c}]`, [a, b, c]],
  ["an array with tombstones", `[null,${a}, null, ${b} ,null]`, ["null", a, "null", b, "null"]],
  ["an array that starts with another object", `[{"x":1},\n${a}]`, ['{"x":1}', a]],
  ["an array whose first and last events are cut", `[{"bef,${a},{"before":nu]\n`, ['{"bef', a, '{"before":nu']],
  ["an array that is never closed", `[${a},${b},`, [a, b]],
  ["events with spaces or commas between", `${a} ${b},${c},\n${a}\t${b}\n`, [a, b, c, a, b]],
  ["tombstones with nothing between", `${a}nullnull${b}`, [a, "null", "null", b]],
  ["garbage first, with nothing between", `oops${a}${b}`, ["oops", a, b]],
  ["garbage last, with nothing between", `${a}${b}oops\n`, [a, b, "oops"]],
  ["two cut events in turn", `${a.slice(0, 30)}${b.slice(0, 40)}${c}`, [a.slice(0, 30), b.slice(0, 40), c]],
  ["an event wrapped by hand", `{"after":{"id":1}\n,"op":"c"}\n${a}\n`, ['{"after":{"id":1}\n,"op":"c"}', a]],
  ["a log line within an event", `{\n "a": 1,\nWARN x\n "b": 2\n}\n${a}`, ['{\n "a": 1,\nWARN x\n "b": 2\n}', a]],
  ["garbage after a cut event", `{\n "a": 1,\nWARN x\n${a}`, ['{\n "a": 1,', "WARN x", a]],
])("reads %s", (_, content, expected) => {
  expect(bodiesSoFar(content)).toEqual(expected);
  expect(bodies(content)).toEqual(expected);
});

it("names the line on which a spread event begins, and warns while it is half-written", async () => {
  const events = await eventFolder({ a: '[\r  {\r    "a": 1\r  },\r  {\r    "a": 2\r' });
  expect(await events.read()).toEqual(['a:2 {\r    "a": 1\r  }']);
  expect(events.warnings).toEqual([expect.stringMatching(/"line":5.*unfinished/)]);
  events.append("a", "  }\r]\r");
  expect(await events.read({ restart: true })).toEqual(['a:5 {\r    "a": 2\r  }']);
});

it.each([
  ["after a line", `${a}\r\n`, `${b}\r\n`, 2, false],
  ["between the two bytes of CRLF", `${a}\r`, `\n${b}\r\n`, 1, false],
  ["within an oversized line", '{"a":{"b":"x"}', `,"c":{"d":1}}\n${b}\n`, 1, true],
])("resumes from a cursor that release 0.1.0 saved %s", async (_, read, unread, line, skipping) => {
  const events = await eventFolder({ a: read + unread });
  const consumed = Fingerprint.EMPTY.plus(Buffer.from(read));
  events.consumer.cursor = JSON.stringify({
    ...{ version: 1, file: "a", offset: consumed.length, line, fingerprint: consumed.digest(), skipping },
    ...{ unfinished: true, finished: { count: 0, digest: "0", checkedMs: 0, inode: 0 } },
  });
  expect(await events.read({ restart: true })).toEqual([`a:2 ${b}`]);
});
