import { createRequire } from "node:module";
import { codeOf, messageOf, UsageError } from "./errors.js";

/** How a URL with `?auth=aws-iam` logs in. Without a region, the AWS SDK finds its own. */
export type IamLogin = RdsLogin | RedshiftLogin;

export interface RdsLogin {
  readonly service: "rds";
  readonly region: string | undefined;
  readonly user: string;
}

export interface RedshiftLogin {
  readonly service: "redshift" | "redshift-serverless";
  readonly region: string | undefined;
  /** Of the cluster or the workgroup. */
  readonly name: string;
  /** Empty for the user that Redshift keeps for the caller's IAM identity. */
  readonly user: string;
}

export interface Login {
  readonly user: string;
  readonly password: string;
}

/** Less than the time that any connection gets, so that the error names AWS and not the database. */
export const AWS_LOGIN_MS: number = 8000;

const REGION_IN_HOST = /\.([a-z]{2}(?:-[a-z]+)+-\d+)\.(?:[a-z-]+\.)?amazonaws\.com(?:\.cn)?$/;
const REDSHIFT_HOST = /^([^.]+)\.[^.]+\.[^.]+\.(redshift|redshift-serverless)\.amazonaws\.com(?:\.cn)?$/;
const REFUSED = /^(28|ER_ACCESS_DENIED)/;

/** Undefined for a URL that does not ask for IAM. No error quotes the URL, since it may hold a password. */
export function iamLoginOf(url: string): IamLogin | undefined {
  const parameters = new URLSearchParams(url.split(/\?(.*)/s)[1]);
  if (!parameters.has("auth")) return undefined;
  if (parameters.get("auth") !== "aws-iam") throw new UsageError("auth can only be aws-iam. Correct or remove it");
  const { hostname, username, password } = new URL(url);
  if (password !== "" || parameters.has("password")) {
    throw new UsageError("with auth=aws-iam the password comes from AWS. Take it out of the URL");
  }
  const host = hostname.toLowerCase();
  const user = parameters.get("user") || decodeURIComponent(username);
  const region = parameters.get("region") || REGION_IN_HOST.exec(host)?.[1];
  if (region !== undefined && !/^[a-z\d-]+$/.test(region)) throw new UsageError("expected a region such as us-east-1");
  const redshift = redshiftOf(host, parameters);
  if (redshift === undefined) {
    if (user === "") throw new UsageError("auth=aws-iam needs the database user. Put USER@ before the host");
    return { service: "rds", region, user };
  }
  if (redshift.service === "redshift-serverless" && user !== "") {
    throw new UsageError("Redshift Serverless names the user after the IAM identity. Take the user out of the URL");
  }
  return { ...redshift, region, user };
}

function redshiftOf(host: string, parameters: URLSearchParams): Pick<RedshiftLogin, "service" | "name"> | undefined {
  const [cluster, workgroup] = [parameters.get("cluster"), parameters.get("workgroup")];
  if (cluster && workgroup) throw new UsageError("the URL has both cluster and workgroup. Keep one");
  if (cluster) return { service: "redshift", name: cluster };
  if (workgroup) return { service: "redshift-serverless", name: workgroup };
  const [, name, service] = REDSHIFT_HOST.exec(host) ?? [];
  return name === undefined ? undefined : { service: service === "redshift" ? service : "redshift-serverless", name };
}

export function rdsLoginOf(url: string): RdsLogin | undefined {
  const login = iamLoginOf(url);
  if (login === undefined || login.service === "rds") return login;
  throw new UsageError("only a warehouse of the type redshift can log in to Redshift with IAM. Correct the URL");
}

export function checkRedshiftLogin(url: string): void {
  const { hostname, searchParams } = new URL(url);
  if (searchParams.get("auth") === "aws-iam" && redshiftOf(hostname.toLowerCase(), searchParams) === undefined) {
    throw new UsageError("the host does not tell which Redshift this is. Add &cluster=NAME or &workgroup=NAME");
  }
  iamLoginOf(url);
}

/** Node trusts none of the authorities that sign the certificates of RDS. Undefined for any other host. */
export function rdsAuthorities(host: string): string[] | undefined {
  if (!/\.rds\.amazonaws\.com$/i.test(host)) return undefined;
  const bundle: { ca: string[] } = createRequire(import.meta.url)("aws-ssl-profiles");
  return bundle.ca;
}

/**
 * An RDS token is signed without asking AWS, so a missing permission shows only when the database refuses the token,
 * as if it were a wrong password. Gives the error of a failed connection, with that explained.
 */
export function explainRefusedLogin(url: string, error: unknown): unknown {
  const code = codeOf(error);
  const login = REFUSED.test(code ?? "") ? iamLoginOf(url) : undefined;
  if (login?.service !== "rds") return error;
  const grant = code?.startsWith("28") ? "has the role rds_iam" : "is identified with AWSAuthenticationPlugin";
  const advice =
    `The IAM token was refused. Allow rds-db:connect as ${login.user} for these AWS credentials, and check that ` +
    `the user ${grant}, that IAM authentication is on, and that the host is the database's own endpoint`;
  return Object.assign(new Error(`${messageOf(error)}. ${advice}`), { code });
}
