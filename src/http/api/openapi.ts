import { z } from "zod";
import { type Listed, ROUTES } from "./contract.js";
import { NAMED } from "./records.js";

const uri = (id: string): string => `#/components/schemas/${id}`;
const json = (schema: object): object => ({ "application/json": { schema } });

const FAILURES: Readonly<Record<number, string>> = {
  400: "The request does not fit its schema.",
  401: "The token is missing or wrong.",
  403: "The token is read-only, or the request came from another site or by an unknown host name.",
  404: "There is no such record.",
  422: "It is refused, and nothing was changed.",
};

function answerOf({ name, output }: Listed): string {
  return NAMED.get(output) ?? `${name.charAt(0).toUpperCase()}${name.slice(1)}Answer`;
}

/** The OpenAPI 3.1 document of `/api/v1`. */
export function openApiDocument(): object {
  const registry = z.registry<{ id: string }>();
  for (const [schema, id] of NAMED) registry.add(schema, { id });
  for (const route of ROUTES) if (!registry.has(route.output)) registry.add(route.output, { id: answerOf(route) });
  // As inputs, objects are left open, so that a client made from the document accepts a field that is added later.
  const { schemas } = z.toJSONSchema(registry, { io: "input", uri });
  const paths: Record<string, object> = {};
  for (const route of ROUTES)
    paths[route.path] = { ...paths[route.path], [route.method.toLowerCase()]: operationOf(route) };
  const failures = Object.entries(FAILURES).map(([status, description]) => [
    status,
    { description, content: json({ $ref: uri("Failure") }) },
  ]);
  return {
    openapi: "3.1.0",
    info: { title: "tenant-cdc", version: "1" },
    servers: [{ url: "/api/v1" }],
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      schemas: Object.fromEntries(Object.entries(schemas).map(([id, { $id, $schema, ...schema }]) => [id, schema])),
      responses: Object.fromEntries(failures),
    },
  };
}

function operationOf(route: Listed): object {
  const { name, summary, writes, method, pathNames } = route;
  const { $schema, properties = {}, required = [], ...rest } = z.toJSONSchema(route.input, { io: "input" });
  const isParameter = (field: string): boolean => method === "GET" || pathNames.includes(field);
  const fields = Object.entries(properties);
  const body = {
    ...rest,
    properties: Object.fromEntries(fields.filter(([field]) => !isParameter(field))),
    required: required.filter((field) => !isParameter(field)),
  };
  const failures = Object.keys(FAILURES).map((status) => [status, { $ref: `#/components/responses/${status}` }]);
  return {
    operationId: name,
    summary,
    description: writes && "Needs a read-write token.",
    parameters: fields
      .filter(([field]) => isParameter(field))
      .map(([field, schema]) => ({
        name: field,
        in: pathNames.includes(field) ? "path" : "query",
        required: required.includes(field),
        schema,
      })),
    requestBody: method === "POST" ? { required: body.required.length > 0, content: json(body) } : undefined,
    responses: {
      200: { description: "Done.", content: json({ $ref: uri(answerOf(route)) }) },
      ...Object.fromEntries(failures),
    },
  };
}
