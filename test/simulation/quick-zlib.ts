import { syncBuiltinESMExports } from "node:module";
import zlib from "node:zlib";

// A seed makes dozens of tiny objects. Setting up a compressor for each, and waiting for another thread to run it, took
// much of the time. So the memory world writes valid gzip that is not compressed, and unpacks on the calling thread.

const HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3]);
const MAX_BLOCK_BYTES = 0xffff;

function stored(content: string | Buffer, options: zlib.ZlibOptions) {
  const bytes = Buffer.from(content);
  if (bytes.length > MAX_BLOCK_BYTES) return zlib.gzipSync(bytes, options);
  const object = Buffer.concat([HEADER, Buffer.from([1, 0, 0, 0, 0]), bytes], bytes.length + 23);
  object.writeUInt16LE(bytes.length, 11);
  object.writeUInt16LE(bytes.length ^ MAX_BLOCK_BYTES, 13);
  object.writeUInt32LE(zlib.crc32(bytes), object.length - 8);
  object.writeUInt32LE(bytes.length, object.length - 4);
  return object;
}

function withCallback(work: (content: Buffer, options: zlib.ZlibOptions) => unknown) {
  return (content: Buffer, ...rest) => {
    const done = rest.pop();
    let result: unknown;
    try {
      result = work(content, rest[0]);
    } catch (error) {
      return done(error);
    }
    done(null, result);
  };
}

const REAL = { gzip: zlib.gzip, gunzip: zlib.gunzip };
const QUICK = { gzip: withCallback(stored), gunzip: withCallback(zlib.gunzipSync) };

export function useZlib(kind: "quick" | "real") {
  const wanted = kind === "quick" ? QUICK : REAL;
  if (zlib.gzip === wanted.gzip) return;
  Object.assign(zlib, wanted);
  syncBuiltinESMExports();
}
