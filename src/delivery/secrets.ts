import { readFile, stat } from "node:fs/promises";
import { parseEnv } from "node:util";
import { explain, requestHandler, withDeadline } from "../base/aws.js";
import { codeOf, FatalError, messageOf } from "../base/errors.js";

const MAX_BYTES = 64 * 1024;
const AWS_MS = 8000;
/** Secrets Manager charges for each call, and a secret is read for each load. */
const KEEP_MS = 60_000;
const ADVICE: Readonly<Record<string, string>> = {
  ResourceNotFoundException: "Create it, or correct its name and region.",
};

/** Reads what a reference points at, as it is now, so that a secret that appears or changes needs no restart. */
export class Secrets {
  readonly #fetched = new Map<string, { readonly value: string; readonly at: number }>();

  constructor(private readonly envFile: string) {}

  /** No error holds any of the value. */
  async read(reference: string): Promise<string> {
    const name = reference.slice(reference.indexOf(":") + 1);
    try {
      if (reference.startsWith("env:")) return (await this.#variable(name)).trim();
      return (await (reference.startsWith("file:") ? readSmallFile(name) : this.#fetch(name))).trim();
    } catch (error) {
      throw new FatalError(`The secret ${reference} cannot be read: ${messageOf(error)}`);
    }
  }

  async #variable(name: string): Promise<string> {
    const inFile = async (): Promise<string> =>
      readFile(this.envFile, "utf8").catch((error: unknown) =>
        codeOf(error) === "ENOENT" ? "" : Promise.reject(error),
      );
    const variables: NodeJS.ProcessEnv = Object.hasOwn(process.env, name)
      ? process.env
      : { ...parseEnv(await inFile()) };
    const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
    if (value) return value;
    throw new Error(`the environment has no ${name}. Set it in ${this.envFile}, which needs no restart.`);
  }

  async #fetch(id: string): Promise<string> {
    const kept = this.#fetched.get(id);
    if (kept !== undefined && Date.now() - kept.at < KEEP_MS) return kept.value;
    const value = await fetchFromAws(id);
    this.#fetched.set(id, { value, at: Date.now() });
    return value;
  }
}

/** A pipe or a device would never end. */
async function readSmallFile(path: string): Promise<string> {
  const found = await stat(path).catch((error: unknown): never => {
    throw codeOf(error) === "ENOENT" ? new Error("there is no such file. Write it on each machine that loads.") : error;
  });
  if (!found.isFile() || found.size > MAX_BYTES) throw new Error("it is no file of at most 64 KiB. Correct the path.");
  return readFile(path, "utf8");
}

async function fetchFromAws(SecretId: string): Promise<string> {
  const { GetSecretValueCommand, SecretsManagerClient } = await import("@aws-sdk/client-secrets-manager");
  const region = /^arn:[\w-]+:secretsmanager:([a-z\d-]+):/.exec(SecretId)?.[1];
  const client = new SecretsManagerClient({ region, requestHandler: requestHandler(AWS_MS / 3) });
  const command = new GetSecretValueCommand({ SecretId });
  const { SecretString } = await withDeadline(AWS_MS, (abortSignal) => client.send(command, { abortSignal }))
    .catch((error: unknown) => Promise.reject(new Error(explain(error, "secretsmanager:GetSecretValue", ADVICE))))
    .finally(() => client.destroy());
  if (SecretString === undefined) throw new Error("it is binary. Store it as text.");
  return SecretString;
}
