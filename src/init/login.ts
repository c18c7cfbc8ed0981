import { envFileOf } from "../config/env-file.js";

const VARIABLE = "TENANT_CDC_DATABASE_URL";

/** How a configuration names the database, with no password in it. */
export interface Login {
  readonly url: string;
  /** A file that must be written for that, and that only its owner may read. */
  readonly secret?: readonly [path: string, text: string];
}

export function loginOf(from: string, config: string, env: NodeJS.ProcessEnv = process.env): Login {
  const variable = ["DATABASE_URL", ...Object.keys(env).sort()].find(
    (name) => /^[A-Z]\w*$/.test(name) && env[name] === from,
  );
  if (variable !== undefined) return { url: `\${${variable}}` };
  const url = new URL(from);
  if (url.password === "" && ![...url.searchParams.keys()].some((name) => /password/i.test(name))) return { url: from };
  const text = `# Keep this file out of version control. The environment overrides it.\n${VARIABLE}='${from.replaceAll("'", "%27")}'\n`;
  return { url: `\${${VARIABLE}}`, secret: [envFileOf(config), text] };
}
