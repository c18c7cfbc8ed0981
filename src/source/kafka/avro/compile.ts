import type { ConnectType, Field, Form } from "./connect-type.js";
import { doubleText, floatText } from "./floats.js";
import { type Input, Mismatch } from "./input.js";
import type { Output } from "./output.js";

/** Reads one Avro value, and writes it as `JsonConverter` would. */
export type Transcode = (input: Input, output: Output) => void;

/** An outline has `[]` in place of each long value, as `decode/outline.ts` gives for JSON. */
export type Detail = "whole" | "outline";

const OUTLINED_BYTES = 4096;
const COMMA = 0x2c;

function constant(text: string): Transcode {
  const bytes = Buffer.from(text);
  return (_input, output): void => output.raw(bytes);
}

const NULL = constant("null");
const CUT = constant("[]");
const BOOLEANS = [constant("false"), constant("true")];

export function compile({ form, nulls }: ConnectType, detail: Detail): Transcode {
  const values = form.kind === "choice" ? choices(form.fields, detail) : [compileForm(form, detail)];
  if (nulls === undefined) return values[0] as Transcode;
  let next = 0;
  const branches = nulls.map((isNull) => (isNull ? NULL : (values[next++] as Transcode)));
  return (input, output): void => input.pick(branches)(input, output);
}

function compileForm(form: Exclude<Form, { kind: "choice" }>, detail: Detail): Transcode {
  switch (form.kind) {
    case "boolean":
      return (input, output): void => {
        const write = BOOLEANS[input.byte()];
        if (write === undefined) throw new Mismatch("a boolean is neither 0 nor 1");
        write(input, output);
      };
    case "int":
      return (input, output): void => output.int(input.int());
    case "long":
      return (input, output): void => {
        input.varint();
        output.long(input.high, input.low);
      };
    case "float":
      return (input, output): void => output.ascii(floatText(input.bytes.readFloatLE(input.skip(4))));
    case "double":
      return (input, output): void => output.ascii(doubleText(input.bytes.readDoubleLE(input.skip(8))));
    case "string":
    case "bytes":
    case "fixed":
      return run(form, detail);
    case "enum": {
      const symbols = form.symbols.map((symbol) => Buffer.from(symbol));
      return (input, output): void => {
        const symbol = input.pick(symbols);
        output.string(symbol, 0, symbol.length);
      };
    }
    case "array":
      return blocks("[]", compile(form.items, detail), detail);
    case "map":
      return map(form.keys, form.values, detail);
    case "record":
      return record(form.fields, detail);
  }
}

/** A run of bytes, whose length is in the schema or comes first. */
function run(form: Form, detail: Detail): Transcode {
  const size = form.kind === "fixed" ? form.size : undefined;
  const isText = form.kind === "string";
  const longest = detail === "outline" ? OUTLINED_BYTES : Infinity;
  return (input, output): void => {
    const start = input.skip(size ?? input.int());
    if (input.at - start > longest) CUT(input, output);
    else if (isText) output.string(input.bytes, start, input.at);
    else output.base64(input.bytes, start, input.at);
  };
}

function blocks(brackets: "[]" | "{}", item: Transcode, detail: Detail): Transcode {
  const [open, close] = [brackets.charCodeAt(0), brackets.charCodeAt(1)];
  const longest = detail === "outline" ? OUTLINED_BYTES : Infinity;
  return (input, output): void => {
    const start = output.length;
    let isCut = false;
    output.byte(open);
    for (let left = input.block(); left > 0; left = left > 1 ? left - 1 : input.block()) {
      if (output.length > start + 1) output.byte(COMMA);
      item(input, output);
      isCut ||= output.length - start > longest;
      if (isCut) output.takeBackTo(start);
    }
    if (isCut) CUT(input, output);
    else output.byte(close);
  };
}

/** `JsonConverter` writes an object if the keys are text, and otherwise an array of pairs. */
function map(keys: ConnectType, values: ConnectType, detail: Detail): Transcode {
  const value = compile(values, detail);
  if (keys.form.kind !== "string") {
    const pair = sequence([constant("["), compile(keys, detail), constant(","), value, constant("]")]);
    return blocks("[]", pair, detail);
  }
  const name = compileForm(keys.form, "whole");
  const isNull = keys.nulls;
  const key: Transcode = (input, output): void => {
    if (isNull !== undefined && input.pick(isNull)) output.ascii('"null"');
    else name(input, output);
  };
  return blocks("{}", sequence([key, constant(":"), value]), detail);
}

function sequence(steps: readonly Transcode[]): Transcode {
  return (input, output): void => {
    for (const step of steps) step(input, output);
  };
}

function labelsOf(fields: readonly Field[]): Buffer[] {
  return fields.map(({ name }, index) => Buffer.from(`${index > 0 ? "," : ""}${JSON.stringify(name)}:`));
}

function object(labels: readonly Buffer[], valueAt: (index: number) => Transcode): Transcode {
  return (input, output): void => {
    output.byte(0x7b);
    for (let index = 0; index < labels.length; index++) {
      output.raw(labels[index] as Buffer);
      valueAt(index)(input, output);
    }
    output.byte(0x7d);
  };
}

function record(fields: readonly Field[], detail: Detail): Transcode {
  const values = fields.map(({ type }) => compile(type, detail));
  return object(labelsOf(fields), (index) => values[index] as Transcode);
}

/** For each field, the struct in which only that one is set. */
function choices(fields: readonly Field[], detail: Detail): Transcode[] {
  const labels = labelsOf(fields);
  return fields.map(({ type }, chosen) => {
    const value = compile(type, detail);
    return object(labels, (index) => (index === chosen ? value : NULL));
  });
}
