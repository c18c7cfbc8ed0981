import { describe, expect, it, onTestFinished, vi } from "vitest";
import { signToken } from "../../../src/source/kafka/login/msk.js";
import { requestToken } from "../../../src/source/kafka/login/oauth.js";
import { sharedToken } from "../../../src/source/kafka/login/tokens.js";
import { startHttp } from "../../servers/http.js";

describe("a shared token", () => {
  it("is issued once, replaced at half its life, and outlasts a failing issuer until it nearly ends", async () => {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    let count = 0;
    const issue = vi.fn(async () => ({ value: `token ${++count}`, lifetimeMs: 1000 }));
    const token = sharedToken(issue);
    const after = (ms) => vi.advanceTimersByTimeAsync(ms).then(token);
    expect(await Promise.all([token(), token()])).toEqual(["token 1", "token 1"]);
    expect([await after(499), await after(1)]).toEqual(["token 1", "token 2"]);
    issue.mockRejectedValue(new Error("down"));
    expect(await after(800)).toBe("token 2");
    await expect(after(100)).rejects.toThrow("down");
  });
});

describe("a token endpoint", () => {
  async function setUp(answer) {
    const server = await startHttp(() => answer);
    onTestFinished(server.stop);
    const config = { token_url: `${server.url}/token?key=s3cret`, client_id: "a:b", client_secret: "s3cret/" };
    return { server, request: (more = {}, timeoutMs = undefined) => requestToken({ ...config, ...more }, timeoutMs) };
  }

  it("is asked for a client credentials grant", async () => {
    const { server, request } = await setUp([200, { access_token: "abc", expires_in: "60" }]);
    expect(await request({ scope: "read all" })).toEqual({ value: "abc", lifetimeMs: 60_000 });
    expect(server.calls).toMatchObject([
      {
        method: "POST",
        body: "grant_type=client_credentials&scope=read+all",
        headers: { authorization: `Basic ${btoa("a%3Ab:s3cret%2F")}` },
      },
    ]);
  });

  it("may give no lifetime, and its token is then not kept", async () => {
    expect((await (await setUp([200, { access_token: "abc" }])).request()).lifetimeMs).toBe(0);
  });

  it.each([
    [[400, { error: "invalid_scope", error_description: "s3cret" }], "(invalid_scope). Check sasl.client_id", true],
    [[401, { error: "s3cret" }], "sasl.client_secret", true],
    [[503, "s3cret"], "answered 503", false],
    [[200, "<html>"], "sasl.token_url", false],
  ])("is named when it answers %j", async (answer, advice, isRefusal) => {
    const error = await (await setUp(answer)).request().catch((error) => error);
    expect(error).toMatchObject({ message: expect.stringContaining(advice), isRefusal });
    expect(error.message).not.toContain("s3cret");
  });

  it("is given up when it hangs", async () => {
    const { server, request } = await setUp([200, {}]);
    server.fault = () => new Promise(() => {});
    await expect(request({}, 20)).rejects.toThrow("did not answer within");
  });
});

// The test run's environment has dummy keys and turns the metadata service off. Signing makes no call.
it("an MSK token is a signed URL for kafka-cluster:Connect", async () => {
  const { value, lifetimeMs } = await signToken("eu-west-1");
  const url = new URL(Buffer.from(value, "base64url").toString());
  expect(value).toMatch(/^[\w-]+$/);
  expect(url.origin).toBe("https://kafka.eu-west-1.amazonaws.com");
  expect(Object.fromEntries(url.searchParams)).toMatchObject({
    Action: "kafka-cluster:Connect",
    "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
    "X-Amz-Credential": expect.stringMatching(/^test\/\d{8}\/eu-west-1\/kafka-cluster\/aws4_request$/),
    "X-Amz-Expires": "900",
    "X-Amz-Signature": expect.stringMatching(/^[\da-f]{64}$/),
  });
  expect(lifetimeMs).toBeGreaterThan(800_000);
});
