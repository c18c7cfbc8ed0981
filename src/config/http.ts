import { z } from "zod";
import { ID } from "../model/mapped-tenant.js";
import { text, whole } from "./fields.js";

const secret = z.string().trim().min(16);

const namedToken = z.strictObject({
  token: secret,
  access: z.enum(["read-only", "read-write"]).default("read-only"),
});

export const http = z
  .strictObject({
    host: text.default("127.0.0.1"),
    port: whole(0, 65_535).optional().describe("Makes run serve health checks, metrics, the API and the console."),
    names: z.array(text).default([]).describe("Further host names by which the API and the console may be reached."),
    token: z.string().min(16).optional().describe("The console's read-write token. The default is a random one."),
    tokens: z
      .record(z.string().regex(ID, "expected 1 to 63 of A-Z a-z 0-9 _ -"), namedToken)
      .default({})
      .describe("Further tokens, by the name that the audit log records."),
  })
  .superRefine(({ token, tokens }, context) => {
    const seen = new Set([token?.trim()]);
    for (const [name, one] of Object.entries(tokens)) {
      const message = "another name has the same token. Give each its own";
      if (seen.has(one.token)) context.addIssue({ code: "custom", path: ["tokens", name, "token"], message });
      seen.add(one.token);
    }
  });
