import { randomUUID } from "node:crypto";
import { type FileHandle, open } from "node:fs/promises";
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  ListMultipartUploadsCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  type PutObjectRequest,
  S3Client,
  type S3ClientConfig,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import { explain, nameOf, requestHandler, withDeadline } from "../base/aws.js";
import { FatalError, messageOf } from "../base/errors.js";
import type { LakeConfig } from "../config/lake.js";
import type { Lake } from "./lake.js";
import type { LakePath } from "./paths.js";
import { useContentMd5 } from "./s3-md5.js";
import { describeOldVersions } from "./s3-versions.js";

const DEADLINE_MS = 90_000;
const ATTEMPTS = 3;
const PART_BYTES = 8 * 1024 * 1024;
const MAX_PARTS = 10_000;
const MAX_KEYS = 1000;

const WRONG_REGION = "Set region to the bucket's region.";
const ADVICE: Readonly<Record<string, string>> = {
  NoSuchBucket: "Create the bucket, or correct its url.",
  PermanentRedirect: WRONG_REGION,
  AuthorizationHeaderMalformed: WRONG_REGION,
};

/** Without `credentials`, the process's own are used. */
export type S3Config = LakeConfig & Pick<S3ClientConfig, "credentials">;

/** A lake in an S3 bucket, or on a compatible server. */
export class S3Lake implements Lake {
  readonly #client: S3Client;
  readonly #bucket: string;
  /** Empty, or ends in a slash. */
  readonly #prefix: string;
  readonly #encryption: Pick<PutObjectRequest, "ServerSideEncryption" | "SSEKMSKeyId">;

  constructor(
    config: S3Config,
    private readonly deadlineMs: number = DEADLINE_MS,
  ) {
    const [bucket = "", ...folders] = config.url.slice("s3://".length).split("/").filter(Boolean);
    this.#bucket = bucket;
    this.#prefix = folders.map((folder) => `${folder}/`).join("");
    const encryption = config.kms_key_id === undefined ? config.encryption : "kms";
    this.#encryption = {
      ServerSideEncryption: encryption && ({ s3: "AES256", kms: "aws:kms" } as const)[encryption],
      SSEKMSKeyId: config.kms_key_id,
    };
    this.#client = new S3Client({
      region: config.region,
      credentials: config.credentials,
      endpoint: config.endpoint,
      forcePathStyle: config.path_style ?? config.endpoint !== undefined,
      maxAttempts: ATTEMPTS,
      requestHandler: requestHandler(deadlineMs / ATTEMPTS),
      // Compatible servers refuse the newer checksums.
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
    });
    useContentMd5(this.#client, bucket);
  }

  async put(path: LakePath, bytes: Uint8Array): Promise<void> {
    const command = new PutObjectCommand({ ...this.#object(path), ...this.#encryption, Body: bytes });
    await this.#call("s3:PutObject", path, (abortSignal) => this.#client.send(command, { abortSignal }));
  }

  async putFile(path: LakePath, file: string): Promise<void> {
    const handle = await open(file, "r");
    try {
      const { size } = await handle.stat();
      if (size <= PART_BYTES) await this.put(path, await handle.readFile());
      else await this.#putParts(path, handle, size);
    } finally {
      await handle.close();
    }
  }

  get(path: LakePath): Promise<Buffer | undefined> {
    return this.#call("s3:GetObject", path, async (abortSignal): Promise<Buffer | undefined> => {
      try {
        const { Body } = await this.#client.send(new GetObjectCommand(this.#object(path)), { abortSignal });
        const bytes = (await Body?.transformToByteArray()) ?? new Uint8Array();
        return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
      } catch (error) {
        if (nameOf(error) === "NoSuchKey") return undefined;
        throw error;
      }
    });
  }

  async *list(prefix: LakePath): AsyncIterable<LakePath> {
    let token: string | undefined;
    do {
      const command = new ListObjectsV2Command({ ...this.#under(prefix), ContinuationToken: token });
      const page = await this.#call("s3:ListBucket", prefix, (abortSignal) =>
        this.#client.send(command, { abortSignal }),
      );
      // A key that ends in a slash is a folder marker, as consoles make them.
      for (const { Key } of page.Contents ?? []) if (Key && !Key.endsWith("/")) yield this.#pathOf(Key);
      token = page.NextContinuationToken;
    } while (token);
  }

  async remove(paths: readonly LakePath[]): Promise<void> {
    for (let start = 0; start < paths.length; start += MAX_KEYS) {
      const Objects = paths.slice(start, start + MAX_KEYS).map((path) => ({ Key: this.#prefix + path }));
      const command = new DeleteObjectsCommand({ Bucket: this.#bucket, Delete: { Objects, Quiet: true } });
      await this.#call("s3:DeleteObject", paths[start] as LakePath, async (abortSignal): Promise<void> => {
        // The call succeeds even when keys fail.
        const { Errors } = await this.#client.send(command, { abortSignal });
        const failed = Errors?.find(({ Code }) => Code !== "NoSuchKey");
        if (failed) throw new Error(`${failed.Code}: ${failed.Key} was not removed`);
      });
    }
  }

  async removeUnfinished(prefix: LakePath): Promise<void> {
    let marker = {};
    for (;;) {
      const command = new ListMultipartUploadsCommand({ ...this.#under(prefix), ...marker });
      const page = await this.#call("s3:ListBucketMultipartUploads", prefix, (abortSignal) =>
        this.#client.send(command, { abortSignal }),
      );
      for (const { Key, UploadId } of page.Uploads ?? []) if (Key) await this.#abort(this.#pathOf(Key), UploadId);
      if (!page.IsTruncated || !page.NextKeyMarker) return;
      marker = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
    }
  }

  locate(path: LakePath): string {
    return `s3://${this.#bucket}/${this.#prefix}${path}`;
  }

  /** Sentences for `check` on what the bucket keeps of removed objects. */
  describeOldVersions(): Promise<string[]> {
    return describeOldVersions(this.#client, this.#bucket, this.#prefix);
  }

  async close(): Promise<void> {
    this.#client.destroy();
  }

  async #putParts(path: LakePath, handle: FileHandle, size: number): Promise<void> {
    const create = new CreateMultipartUploadCommand({ ...this.#object(path), ...this.#encryption });
    const { UploadId } = await this.#call("s3:PutObject", path, (abortSignal) =>
      this.#client.send(create, { abortSignal }),
    );
    const upload = { ...this.#object(path), UploadId };
    try {
      const buffer = Buffer.allocUnsafe(Math.max(PART_BYTES, Math.ceil(size / MAX_PARTS)));
      const Parts: CompletedPart[] = [];
      for (let offset = 0; offset < size; offset += buffer.length) {
        const Body = buffer.subarray(0, Math.min(buffer.length, size - offset));
        const { bytesRead } = await handle.read(Body, 0, Body.length, offset);
        if (bytesRead < Body.length) throw new Error(`the file for ${this.locate(path)} shrank while it was read`);
        const PartNumber = Parts.length + 1;
        const part = new UploadPartCommand({ ...upload, PartNumber, Body });
        const { ETag } = await this.#call("s3:PutObject", path, (abortSignal) =>
          this.#client.send(part, { abortSignal }),
        );
        Parts.push({ PartNumber, ETag });
      }
      const complete = new CompleteMultipartUploadCommand({ ...upload, MultipartUpload: { Parts } });
      await this.#call("s3:PutObject", path, (abortSignal) => this.#client.send(complete, { abortSignal }));
    } catch (error) {
      // If this fails too, removeUnfinished finds the parts.
      await this.#abort(path, UploadId).catch((): void => {});
      throw error;
    }
  }

  async #abort(path: LakePath, UploadId: string | undefined): Promise<void> {
    const command = new AbortMultipartUploadCommand({ ...this.#object(path), UploadId });
    await this.#call("s3:AbortMultipartUpload", path, (abortSignal) =>
      this.#client.send(command, { abortSignal }).catch((error: unknown): void => {
        if (nameOf(error) !== "NoSuchUpload") throw error;
      }),
    );
  }

  async #call<T>(permission: string, path: LakePath, call: (abortSignal: AbortSignal) => Promise<T>): Promise<T> {
    try {
      return await withDeadline(this.deadlineMs, call);
    } catch (error) {
      throw new Error(`${this.locate(path)}: ${explain(error, permission, ADVICE)}`);
    }
  }

  #object(path: LakePath): { Bucket: string; Key: string } {
    return { Bucket: this.#bucket, Key: this.#prefix + path };
  }

  #under(prefix: LakePath): { Bucket: string; Prefix: string } {
    return { Bucket: this.#bucket, Prefix: this.#prefix + prefix };
  }

  #pathOf(key: string): LakePath {
    return key.slice(this.#prefix.length) as LakePath;
  }
}

/** Lists, writes, reads and removes one small object, outside every tenant's paths. Then asks about versioning. */
export async function probeBucket(config: S3Config): Promise<string> {
  const lake = new S3Lake(config, 15_000);
  const prefix = `check/${randomUUID()}/` as LakePath;
  const path = `${prefix}probe` as LakePath;
  const bytes = Buffer.from("tenant-cdc");
  try {
    for await (const _ of lake.list(prefix)) break;
    await lake.removeUnfinished(prefix);
    // Removal goes first, so that nothing is written that could not be taken away.
    await lake.remove([path]);
    await lake.put(path, bytes);
    const read = await lake.get(path).finally(() => lake.remove([path]));
    if (!read?.equals(bytes))
      throw new Error(`${config.url} did not give back an object just written. Check the endpoint.`);
    const usable = `${config.url} can be listed, written, read and deleted from`;
    const versions = await lake.describeOldVersions();
    return versions.length === 0 ? usable : `${usable}. ${versions.join(" ")}`;
  } catch (error) {
    throw new FatalError(messageOf(error));
  } finally {
    await lake.close();
  }
}
