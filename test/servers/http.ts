import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export type Call = { method: string; url: string; headers: IncomingHttpHeaders; body: string };
/** A body that is not text is sent as JSON. */
export type Answer = [status: number, body: unknown, headers?: Record<string, string>];

/** A server on loopback. It keeps its `calls`, and while `fault` gives an answer, it sends that in place of its own. */
export async function startHttp(answer: (call: Call) => Answer, tls?: object) {
  const serve = async (request, response) => {
    const call = { method: request.method, url: request.url, headers: request.headers, body: await text(request) };
    stub.calls.push(call);
    const [status, body, headers] = (await stub.fault?.(call)) ?? answer(call);
    response.writeHead(status, { "content-type": "application/json", ...headers });
    response.end(typeof body === "string" ? body : JSON.stringify(body));
  };
  const server = tls ? createSecureServer(tls, serve) : createServer(serve);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stub = {
    url: `http${tls ? "s" : ""}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    calls: [] as Call[],
    fault: undefined as ((call: Call) => Answer | undefined | Promise<Answer>) | undefined,
    async stop() {
      if (!server.listening) return;
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
  return stub;
}
