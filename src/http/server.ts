import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { extname } from "node:path";
import { type FastifyError, type FastifyInstance, fastify } from "fastify";
import { codeOf, FatalError, messageOf, UsageError } from "../base/errors.js";
import type { Control } from "../operations/control.js";
import { readUpstreams, type UpstreamStatus } from "../operations/upstreams.js";
import type { Pulse } from "../run/supervisor.js";
import { readMeta } from "../state/meta.js";
import { addApi } from "./api/routes.js";
import { Views } from "./api/views.js";
import { Flow } from "./flow.js";
import { isOwnHost, SAFE_HEADERS, type Token } from "./guards.js";
import { HealthWatch } from "./health.js";
import { METRICS_TYPE, readTotals, renderMetrics } from "./metrics.js";
import { Reading } from "./reading.js";
import type { Tasks } from "./tasks.js";

interface ServerOptions extends Omit<Control, "actor"> {
  readonly host: string;
  readonly port: number;
  /** Given by a pipeline, which adds health checks and metrics. */
  readonly pulse?: Pulse;
  /** Given where no pipeline carries out the console's changes. */
  readonly tasks?: Tasks;
}

export interface Server {
  readonly url: string;
  /** Holds the token if that is random: in the fragment, which a browser does not send. Never log it. */
  readonly link: string;
  close(): Promise<void>;
}

const PAGE_FOLDER = new URL("../../dist/console/", import.meta.url);
const FILE_TYPES: Readonly<Record<string, string>> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

/** Each reading connects to the source databases. */
const UPSTREAMS_FRESH_MS = 10_000;

export async function startServer(options: ServerOptions): Promise<Server> {
  const { config, state, host, port, pulse, tasks } = options;
  const control = { config, state };
  const { token, tokens = {}, names = [] } = config.http ?? {};
  const secret = token ?? randomBytes(24).toString("base64url");
  const admitted: Token[] = [
    { name: "console", actor: "console", secret, access: "read-write" },
    ...Object.entries(tokens).map(([name, { token, access }]) => ({
      name,
      actor: `token:${name}`,
      secret: token,
      access,
    })),
  ];
  const upstreams = new Reading(
    () => readUpstreams(control),
    () => UPSTREAMS_FRESH_MS,
    "A source's database",
  );
  const flow = new Flow(state);
  const watch = pulse && new HealthWatch(pulse);
  const app = fastify({ bodyLimit: 1024 * 1024, requestTimeout: 30_000, forceCloseConnections: true });
  app.removeContentTypeParser("text/plain");
  app.addHook("onRequest", async (_request, reply) => void reply.headers(SAFE_HEADERS));
  app.setNotFoundHandler((_request, reply) => reply.code(404).send({ error: "There is no such page." }));
  app.setErrorHandler((error: FastifyError, _request, reply) => {
    if (error.statusCode === 401) reply.header("www-authenticate", "Bearer");
    return reply.code(error instanceof UsageError ? 422 : (error.statusCode ?? 500)).send({ error: messageOf(error) });
  });

  // Probes and Prometheus come by whatever name the network gives this machine, and get no customer data.
  if (watch) addProbes(app, control, watch, upstreams);
  app.register(async (site) => {
    site.addHook("onRequest", async ({ headers }, reply) => {
      if (isOwnHost(headers, [host, ...names])) return;
      return reply.code(403).send({ error: "Use the IP address or localhost, or add this host name to http.names." });
    });
    addPage(site);
    const views = new Views(control, upstreams, flow, tasks);
    site.register(async (api) => addApi(api, control, admitted, views), { prefix: "/api/v1" });
  });

  await app.ready();
  await flow.sample();
  await app.listen({ host, port }).catch((error: unknown) => {
    throw listenFault(error, host, port);
  });
  const timer = setInterval(() => {
    watch?.read();
    void flow.sample();
  }, 1000);
  const url = urlOf(app.server.address() as AddressInfo);
  return {
    url,
    link: token === undefined ? `${url}#token=${secret}` : url,
    close: async (): Promise<void> => {
      clearInterval(timer);
      await app.close();
    },
  };
}

function addProbes(
  app: FastifyInstance,
  control: Omit<Control, "actor">,
  watch: HealthWatch,
  upstreams: Reading<UpstreamStatus[]>,
): void {
  const meta = new Reading(() => readMeta(control.state));
  const totals = new Reading(() => readTotals(control));
  app.get("/healthz", async (_request, reply) => {
    const { ready, ...health } = watch.read();
    return reply.code(health.healthy ? 200 : 503).send(health);
  });
  app.get("/readyz", async (_request, reply) => {
    const answers = (await meta.read().catch(() => undefined)) !== undefined;
    const health = watch.read();
    const ready = health.ready && answers;
    return reply.code(ready ? 200 : 503).send({ ...health, ready, state: answers ? "ok" : "failing" });
  });
  app.get("/metrics", async (_request, reply) =>
    reply.type(METRICS_TYPE).send(await renderMetrics(watch.read(), totals, upstreams, control.config)),
  );
}

/** Each file gets a route of its own, so no request ever names a path on the disk. */
function addPage(site: FastifyInstance): void {
  for (const name of readdirSync(PAGE_FOLDER)) {
    const type = FILE_TYPES[extname(name)];
    if (type === undefined) continue;
    const content = readFileSync(new URL(name, PAGE_FOLDER));
    site.get(name === "index.html" ? "/" : `/${name}`, (_request, reply) => reply.type(type).send(content));
  }
}

function urlOf({ address, port }: AddressInfo): string {
  const reachable = address === "0.0.0.0" || address === "::" ? "127.0.0.1" : address;
  return `http://${reachable.includes(":") ? `[${reachable}]` : reachable}:${port}/`;
}

function listenFault(error: unknown, host: string, port: number): FatalError {
  const otherPort = "choose another port with --port";
  const causes: Readonly<Record<string, string>> = {
    EADDRINUSE: `it is in use. Stop what uses it, or ${otherPort}`,
    EACCES: `this user has no right to it, so ${otherPort}`,
  };
  const cause = causes[codeOf(error) ?? ""] ?? `${messageOf(error)}. Give an address of this machine as the host`;
  return new FatalError(`Cannot listen on port ${port} of ${host}: ${cause}.`);
}
