import { isUtf8 } from "node:buffer";
import { MAX_MESSAGE_BYTES } from "../../../base/limits.js";
import type { Message } from "../../../model/message.js";
import { compile, type Transcode } from "./compile.js";
import { type ConnectType, connectTypeOf } from "./connect-type.js";
import { FRAME_BYTES } from "./frame.js";
import { Input, Mismatch } from "./input.js";
import { Output, TooLarge } from "./output.js";
import { parseAvro } from "./parse.js";
import { wrapperOf } from "./wrapper.js";

export type Converted =
  | { readonly kind: "json"; readonly text: string; readonly parts: Message["parts"] }
  | { readonly kind: "mismatch"; readonly how: string }
  /** The outline still tells which row changed, and where it went. */
  | { readonly kind: "too_large"; readonly outline: string | undefined };

/** An outline keeps little, but must write each item of a long array to find where that ends. */
const OUTLINE_WORK_BYTES = 8 * MAX_MESSAGE_BYTES;
const MAX_OUTLINE_BYTES = 2 * 1024 * 1024;

/** Turns one schema's records into the text that Kafka Connect's `JsonConverter` would have written for them. */
export class Converter {
  readonly #type: ConnectType;
  readonly #head: string;
  readonly #room: number;
  readonly #whole: Transcode;
  #outline: Transcode | undefined;

  /** Takes what `parseAvro` does, and throws if the schema cannot be used. */
  constructor(texts: readonly string[]) {
    this.#type = connectTypeOf(parseAvro(texts));
    this.#head = `{"schema":${wrapperOf(this.#type)},"payload":`;
    this.#room = MAX_MESSAGE_BYTES - Buffer.byteLength(this.#head);
    this.#whole = compile(this.#type, "whole");
  }

  /** The length of the schema wrapper, with which this object's memory grows. */
  get size(): number {
    return this.#head.length;
  }

  convert(framed: Buffer): Converted {
    try {
      const whole = transcode(this.#whole, framed, this.#room);
      if (whole !== undefined) {
        const rest = whole.toString();
        return { kind: "json", text: this.#head + rest, parts: { wrapper: this.#head, payload: rest.slice(0, -1) } };
      }
      this.#outline ??= compile(this.#type, "outline");
      const cut = transcode(this.#outline, framed, OUTLINE_WORK_BYTES);
      const fits = cut !== undefined && cut.length <= MAX_OUTLINE_BYTES;
      return { kind: "too_large", outline: fits ? this.#head + cut.toString() : undefined };
    } catch (error) {
      if (error instanceof Mismatch) return { kind: "mismatch", how: error.message };
      throw error;
    }
  }
}

/** The payload and the brace that ends the message. Undefined if they are over `limit`. */
function transcode(write: Transcode, framed: Buffer, limit: number): Buffer | undefined {
  const input = new Input(framed, FRAME_BYTES);
  const output = new Output(limit);
  try {
    write(input, output);
    output.byte(0x7d);
  } catch (error) {
    if (error instanceof TooLarge) return undefined;
    throw error;
  }
  if (input.at < framed.length) throw new Mismatch("bytes are left over");
  const { bytes } = output;
  // Replacing bad bytes could make two different keys or stores equal.
  if (!isUtf8(bytes)) throw new Mismatch("a text is not UTF-8");
  return bytes;
}
