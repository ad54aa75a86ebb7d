// Answers tokmend's questions with the two packages that do this work for transformers.js.
// A frame is its length, as 8 little-endian bytes, and then [operation, ...arguments] as JSON.
import { readSync, writeSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const { Template } = require("@huggingface/jinja");
const { Tokenizer } = require("@huggingface/tokenizers");

const ROLES = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"].map((role) => `${role}_token`);
let tokenizer;

const describe = (error) => `${error.name}: ${error.message}`.replace(/\s+/g, " ").slice(0, 400);
const decode = (ids, skip) =>
  ids.length ? tokenizer.decode(ids, { skip_special_tokens: skip }) : "";

function encodeOne(text, parts) {
  const [ids, bare] = [true, false].map((special) => {
    const found = tokenizer.encode(text, { add_special_tokens: special }).ids;
    if (!found.every(Number.isSafeInteger)) throw new RangeError("a token has no id");
    return found;
  });
  const result = { ids, bare };
  if (parts.includes("tokens")) result.tokens = ids.map((id) => tokenizer.id_to_token(id) ?? "");
  if (parts.includes("decoded")) result.decoded = [decode(ids, false), decode(ids, true)];
  if (parts.includes("round_trip")) result.round_trip = decode(bare, false);
  return result;
}

function attempt(work) {
  try {
    return work();
  } catch (error) {
    return { error: describe(error) };
  }
}

const operations = {
  load(file, config) {
    tokenizer = new Tokenizer(JSON.parse(file), JSON.parse(config));
    return { name: "Tokenizer", unknown_id: tokenizer.model.unk_token_id ?? null };
  },
  encode: (texts, parts) => texts.map((text) => attempt(() => encodeOne(text, parts))),
  render: (chats) =>
    chats.map(([text, variables]) => attempt(() => ({ text: new Template(text).render(variables) }))),
  // The library takes the template and its tokens from tokenizer_config.json alone.
  chat(chats) {
    const { config } = tokenizer;
    const given = config.chat_template;
    const text = Array.isArray(given)
      ? given.find((each) => each.name === "default")?.template
      : (given?.default ?? given);
    const tokens = Object.fromEntries(
      ROLES.filter((role) => config[role]).map((role) => [role, config[role].content ?? config[role]]),
    );
    const unset = { tools: null, documents: null };
    return operations.render(chats.map((chat) => [text, { ...unset, ...tokens, ...chat }]));
  },
};

function read(length) {
  const buffer = Buffer.alloc(length);
  for (let done = 0, count; done < length; done += count) {
    count = readSync(0, buffer, done, length - done);
    if (!count) process.exit(0);
  }
  return buffer;
}

// Whatever a package prints must not get mixed up with the answers.
console.log = console.error;
for (;;) {
  const [operation, ...given] = JSON.parse(read(Number(read(8).readBigUInt64LE())));
  const { result, error } = attempt(() => ({ result: operations[operation](...given) }));
  const body = Buffer.from(
    JSON.stringify(error ? { failure: { reason: error } } : { result }, (_, value) =>
      typeof value === "string" ? Buffer.from(value).toString() : value,
    ),
  );
  const frame = Buffer.concat([Buffer.alloc(8), body]);
  frame.writeBigUInt64LE(BigInt(body.length));
  for (let done = 0; done < frame.length; ) done += writeSync(1, frame, done);
}
