/** Protobuf messages as lists of fields, so that some can be dropped or added while the rest keep their bytes. */
import { PbfReader, PbfWriter } from "pbf";

export interface Field {
  number: number;
  /** Empty for an integer. */
  content: Uint8Array;
  integer: number;
  /** With its tag. */
  encoded: Uint8Array;
}

const [VARINT, BYTES] = [0, 2];
const NOTHING = new Uint8Array();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export class Message {
  readonly fields: Field[] = [];

  constructor(bytes: Uint8Array = NOTHING) {
    const reader = new PbfReader(bytes);
    while (reader.pos < bytes.length) {
      const start = reader.pos;
      const tag = reader.readVarint();
      const type = tag & 7;
      const integer = type === VARINT ? reader.readVarint(true) : 0;
      const content = type === BYTES ? reader.readBytes() : NOTHING;
      if (type !== VARINT && type !== BYTES) reader.skip(tag);
      if (!(reader.pos > start && reader.pos <= bytes.length)) throw new Error("It is cut short.");
      this.fields.push({ number: tag >>> 3, content, integer, encoded: bytes.subarray(start, reader.pos) });
    }
  }

  all(number: number): Field[] {
    return this.fields.filter((field) => field.number === number);
  }

  messages(number: number): Message[] {
    return this.all(number).map((field) => new Message(field.content));
  }

  message(number: number): Message {
    return new Message(this.all(number)[0]?.content);
  }

  texts(number: number): string[] {
    return this.all(number).map((field) => decoder.decode(field.content));
  }

  text(number: number): string {
    return this.texts(number)[0] ?? "";
  }

  integer(number: number): number {
    return this.all(number)[0]?.integer ?? 0;
  }
}

/** A field of text, or of a message that consists of these encoded fields. */
export function encode(number: number, content: string | Uint8Array[]): Uint8Array {
  const writer = new PbfWriter();
  if (typeof content === "string") writer.writeStringField(number, content);
  else writer.writeBytesField(number, concatenate(content));
  return writer.finish();
}

export function concatenate(parts: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let position = 0;
  for (const part of parts) {
    whole.set(part, position);
    position += part.length;
  }
  return whole;
}
