import type { RedshiftClient } from "@aws-sdk/client-redshift";
import type { RedshiftServerlessClient } from "@aws-sdk/client-redshift-serverless";
import { explain, requestHandler, withDeadline } from "../../base/aws.js";
import { AWS_LOGIN_MS, type Login, type RedshiftLogin } from "../../base/iam-login.js";

const ATTEMPT_MS = 3000;
const NOT_FOUND = "Check the region, and name the right one in the URL with cluster= or workgroup=.";
const ADVICE: Readonly<Record<string, string>> = {
  ClusterNotFoundFault: NOT_FOUND,
  ResourceNotFoundException: NOT_FOUND,
};

// One for each region. A client keeps its AWS credentials, which a new one would have to fetch again.
const provisioned = new Map<string | undefined, RedshiftClient>();
const serverless = new Map<string | undefined, RedshiftServerlessClient>();

/** A temporary login for any database of the cluster or workgroup. AWS gives the user's name too. */
export async function redshiftCredentials(login: RedshiftLogin): Promise<Login> {
  const { service, name, region } = login;
  const action =
    service === "redshift-serverless" ? "GetCredentials" : `GetClusterCredentials${login.user ? "" : "WithIAM"}`;
  const ask = service === "redshift" ? askCluster : askWorkgroup;
  try {
    const { user, password } = await withDeadline(AWS_LOGIN_MS, (signal) => ask(login, signal));
    if (!user || !password) throw new Error("the answer has no login");
    return { user, password };
  } catch (error) {
    // It may still wait for credentials that never come, and would make the next connection wait for the same.
    (service === "redshift" ? provisioned : serverless).delete(region);
    const permission = `${service}:${action}`;
    throw new Error(`${permission} failed for ${name}: ${explain(error, permission, ADVICE).replace(/\.$/, "")}`);
  }
}

async function askCluster({ region, name, user }: RedshiftLogin, abortSignal: AbortSignal): Promise<Partial<Login>> {
  const sdk = await import("@aws-sdk/client-redshift");
  const client =
    provisioned.get(region) ?? new sdk.RedshiftClient({ region, requestHandler: requestHandler(ATTEMPT_MS) });
  provisioned.set(region, client);
  const cluster = { ClusterIdentifier: name };
  const answer = await (user === ""
    ? client.send(new sdk.GetClusterCredentialsWithIAMCommand(cluster), { abortSignal })
    : client.send(new sdk.GetClusterCredentialsCommand({ ...cluster, DbUser: user }), { abortSignal }));
  return { user: answer.DbUser, password: answer.DbPassword };
}

async function askWorkgroup({ region, name }: RedshiftLogin, abortSignal: AbortSignal): Promise<Partial<Login>> {
  const sdk = await import("@aws-sdk/client-redshift-serverless");
  const client =
    serverless.get(region) ?? new sdk.RedshiftServerlessClient({ region, requestHandler: requestHandler(ATTEMPT_MS) });
  serverless.set(region, client);
  const answer = await client.send(new sdk.GetCredentialsCommand({ workgroupName: name }), { abortSignal });
  return { user: answer.dbUser, password: answer.dbPassword };
}
