import type { FastifyInstance, FastifyRequest } from "fastify";
import { atomically } from "../../operations/atomically.js";
import type { Control } from "../../operations/control.js";
import { markChange } from "../../operations/mark.js";
import { readMeta } from "../../state/meta.js";
import { findToken, isCrossSite, type Token } from "../guards.js";
import { type Listed, ROUTES } from "./contract.js";
import { DESTINATIONS } from "./destinations.js";
import { type Context, type Handlers, HttpError } from "./handler.js";
import { HELD } from "./held.js";
import { MAPPINGS } from "./mappings.js";
import { openApiDocument } from "./openapi.js";
import { STATUS } from "./status.js";
import { TENANTS } from "./tenants.js";
import type { Views } from "./views.js";

const HANDLERS: Handlers<""> = { ...STATUS, ...TENANTS, ...MAPPINGS, ...DESTINATIONS, ...HELD };

/** Serves each route of the contract. */
export function addApi(
  api: FastifyInstance,
  { config, state }: Pick<Control, "config" | "state">,
  tokens: readonly Token[],
  views: Views,
): void {
  api.decorateRequest("token", null);
  api.get("/openapi.json", async () => openApiDocument());
  for (const route of ROUTES) {
    api.route({
      method: route.method,
      url: route.path.replace(/\{(\w+)\}/g, ":$1"),
      // Before the body is read, so that a stranger's is never parsed.
      onRequest: async (request) => request.setDecorator("token", admit(request, route, tokens)),
      handler: async (request) => {
        const token = request.getDecorator<Token>("token");
        const control = { config, state, actor: token.actor };
        const input = inputOf(request, route);
        const dryRun = input.dry_run === true;
        const context: Context = { control, token, views, change: (work) => atomically(control, { dryRun }, work) };
        const handle = HANDLERS[route.endpoint] as (input: unknown, context: Context) => Promise<object>;
        if (!route.writes) return route.output.parse(await handle(input, context));
        const before = await readMeta(state);
        const result = await handle(input, context);
        const warning = dryRun ? null : await followUp(context, before.revision);
        return route.output.parse({ ...result, dry_run: dryRun, warning });
      },
    });
  }
}

function admit({ headers }: FastifyRequest, { writes }: Listed, tokens: readonly Token[]): Token {
  if (isCrossSite(headers)) throw new HttpError(403, "Requests from other sites are refused.");
  const token = findToken(headers, tokens);
  if (token === undefined) throw new HttpError(401, "The token is missing or wrong.");
  if (writes && token.access !== "read-write") {
    throw new HttpError(403, `The token ${token.name} is read-only. Use one with access: read-write.`);
  }
  return token;
}

function inputOf({ params, query, body = {} }: FastifyRequest, route: Listed): Record<string, unknown> {
  // A dry_run in the query would otherwise be overlooked, and the change made.
  if (route.method === "POST" && Object.keys(query ?? {}).length > 0) {
    throw new HttpError(400, "A POST takes no query. Put its parameters in the JSON body.");
  }
  const given = route.method === "GET" ? query : body;
  if (typeof given !== "object" || given === null || Array.isArray(given)) {
    throw new HttpError(400, "The body must be a JSON object.");
  }
  const twice = route.pathNames.find((name) => Object.hasOwn(given, name));
  if (twice !== undefined) throw new HttpError(400, `${twice}: the path gives it already.`);
  const { data, error } = route.input.safeParse(Object.assign({}, given, params));
  if (error === undefined) return data;
  const issues = error.issues.slice(0, 10).map(({ path, message }) => `${path.join(".") || "request"}: ${message}.`);
  throw new HttpError(400, issues.join(" "));
}

/** What follows every change. Gives a warning if a change of the registries could not be marked in the lake. */
async function followUp({ control, views }: Context, revisionBefore: number): Promise<string | null> {
  views.forget();
  const { revision } = await readMeta(control.state);
  const warning = revision === revisionBefore ? null : await markChange(control);
  views.tasks?.carryOut();
  return warning;
}
