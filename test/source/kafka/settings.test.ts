import { describe, expect, it } from "vitest";
import { FatalError } from "../../../src/base/errors.js";
import { kafkaSource } from "../../../src/config/kafka-source.js";
import { advance, formatCursor, parseCursor } from "../../../src/source/kafka/cursor.js";

const base = { type: "kafka", brokers: ["kafka-1:9092"], topics: ["kds.public.orders"] };
const oauth = { mechanism: "OAUTHBEARER", token_url: "https://login.example.com", client_id: "i", client_secret: "s" };

describe("a Kafka source's settings", () => {
  it("takes brokers as one text, as an environment variable holds them", () => {
    expect(kafkaSource.parse({ ...base, brokers: "a:9092, [::1]:9093" }).brokers).toEqual(["a:9092", "[::1]:9093"]);
  });

  it("takes tls as a switch", () => {
    expect(kafkaSource.parse({ ...base, tls: true }).tls).toEqual({});
    expect(kafkaSource.parse({ ...base, tls: false }).tls).toBeUndefined();
  });

  it.each([
    [{ brokers: ["PLAINTEXT://kafka-1:9092"] }, "HOST:PORT"],
    [{ brokers: ["kafka-1:99999"] }, "65535"],
    [{ topics: ["kds.public.*"] }, "topic_pattern"],
    [{ topics: undefined }, "needs topics"],
    [{ topic_pattern: "*.orders" }, "regular expression"],
    [{ tls: { ca: "./ca.pem" } }, "not a path"],
    [{ tls: { cert: "-----BEGIN CERTIFICATE-----" } }, "both cert and key"],
    [{ sasl: { mechanism: "GSSAPI", username: "u", password: "p" } }, "SCRAM-SHA-512"],
    [{ sasl: { mechanism: "aws_msk_iam", region: "us-east-1" } }, "tls: true"],
    [{ sasl: { ...oauth, token_url: "https://id:secret@login.example.com" } }, "client_id and client_secret"],
    [{ sasl: { ...oauth, extensions: { pool: "a\u0001b" } } }, "printable"],
    [{ schema_registry: { url: "registry:8081" } }, "http://"],
    [{ schema_registry: { url: "https://u:p@registry" } }, "username and password"],
    [{ schema_registry: { url: "http://a,http://b" } }, "URL"],
    [{ schema_registry: { url: "https://registry", username: "u" } }, "or neither"],
    [{ schema_registry: { url: "http://registry", tls: {} } }, "https://"],
  ])("refuses %j", (change, advice) => {
    expect(kafkaSource.safeParse({ ...base, ...change }).error?.issues[0].message).toContain(advice);
  });
});

describe("a Kafka cursor", () => {
  it("holds a topic of any name", () => {
    const cursor = advance(new Map(), [{ ref: { topic: "__proto__", topicId: "id", index: 0 }, offset: 7 }]);
    expect([...parseCursor(formatCursor(cursor), "kds")]).toEqual([["__proto__", { id: "id", offsets: [7] }]]);
  });

  it.each(['{"file":"a.jsonl"}', '{"kafka":2,"topics":[]}', "junk"])("refuses %s", (text) => {
    expect(() => parseCursor(text, "kds")).toThrow(FatalError);
  });
});
