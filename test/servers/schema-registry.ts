import { type Answer, type Call, startHttp } from "./http.js";

type Entry = { schema: string; schemaType?: string; references?: { name: string; subject: string; version: number }[] };

/** Stands in for a schema registry: the calls that the source makes, and those by which converters register. */
export async function startSchemaRegistry({ login = "", tls = undefined } = {}) {
  const entries = new Map<number, Entry>();
  const subjects = new Map<string, number[]>();

  function register(subject: string, entry: Entry) {
    const id =
      [...entries].find(([, other]) => JSON.stringify(other) === JSON.stringify(entry))?.[0] ?? entries.size + 1;
    entries.set(id, entry);
    const ids = [...new Set([...(subjects.get(subject) ?? []), id])];
    subjects.set(subject, ids);
    return { id, version: ids.indexOf(id) + 1 };
  }

  /** Apicurio's converter speaks its registry's own API, which that registry serves beside Confluent's. */
  function registerArtifact({ artifactId, firstVersion: { content } }) {
    const references = content.references?.map(({ name, artifactId, version }) => ({
      name,
      subject: artifactId,
      version: Number(version),
    }));
    const { id, version } = register(artifactId, { schema: content.content, references });
    const artifact = { artifactId, artifactType: "AVRO" };
    return { artifact, version: { ...artifact, version: String(version), globalId: id, contentId: id } };
  }

  function answer({ method, url, headers, body }: Call): Answer {
    if (login && headers.authorization !== `Basic ${btoa(login)}`) return [401, { error_code: 401 }];
    const [, kind, name, last, version] = url.split("?")[0].split("/").map(decodeURIComponent);
    const found = (id: number | undefined, error_code: number): Answer =>
      entries.has(id) ? [200, entries.get(id)] : [404, { error_code }];
    if (method === "POST" && kind === "apis") return [200, registerArtifact(JSON.parse(body))];
    if (method === "POST" && kind === "subjects") return [200, { id: register(name, JSON.parse(body)).id }];
    if (kind === "subjects") return found(subjects.get(name)?.[Number(version) - 1], 40402);
    if (kind === "schemas") return name === "types" ? [200, ["AVRO"]] : found(Number(last), 40403);
    return [404, { error_code: 404 }];
  }

  return Object.assign(await startHttp(answer, tls), {
    entries,
    /** Gives the schema's id. */
    add: (schema: unknown, subject = "subject", more = {}) =>
      register(subject, { schema: JSON.stringify(schema), ...more }).id,
  });
}
