// Calls a model in each mode, as a tenant of that mode's name, and prints the text that came back.
import { rejects } from "node:assert/strict";
import { clients, hello, inParallel, keyOf, messages } from "./llm-clients.js";

const [url] = process.argv.slice(2);
const chat = { model: "gpt-4o", messages };
const response = { model: "gpt-4o", input: "Say hello.", max_output_tokens: 3000 };

async function join(stream, textOf) {
  let text = "";
  for await (const chunk of await stream) {
    text += textOf(chunk) ?? "";
  }
  return text;
}

const modes = {
  chat: hello.openai,
  // This throws on a chunk with no choices, which a caller who did not ask for usage must not be sent.
  "chat-stream": ({ openai }) =>
    join(openai.chat.completions.create({ ...chat, stream: true }), (chunk) => chunk.choices[0].delta.content),
  async "chat-stream-usage"({ openai }) {
    const stream = openai.chat.completions.stream({ ...chat, stream_options: { include_usage: true } });
    const answer = await stream.finalChatCompletion();
    return `${answer.choices[0].message.content} ${answer.usage.total_tokens}`;
  },
  async "chat-image"({ openai }) {
    const content = [{ type: "image_url", image_url: { url: `data:image/png;base64,${"A".repeat(5 << 20)}` } }];
    const answer = await openai.chat.completions.create({ ...chat, messages: [{ role: "user", content }] });
    return answer.choices[0].message.content;
  },
  async "chat-cancelled"({ openai }) {
    const long = [{ role: "user", content: " word".repeat(100_000) }];
    const request = { ...chat, messages: long, max_tokens: 50_000, stream: true };
    for await (const chunk of await openai.chat.completions.create(request, { headers: { "X-Test-Hold": "1" } })) {
      return chunk.choices[0].delta.content;
    }
  },
  responses: async ({ openai }) => (await openai.responses.create(response)).output_text,
  "responses-stream": ({ openai }) => join(openai.responses.create({ ...response, stream: true }), (e) => e.delta),
  "responses-pending": async ({ openai }) =>
    (await openai.responses.create({ ...response, background: true }, { headers: { "X-Test-Id": "resp_2" } })).status,
  async "responses-fetched"({ openai }) {
    const { id } = await openai.responses.create({ ...response, background: true });
    await rejects(clients(url, "chat").openai.responses.retrieve(id), { status: 403, code: "not_your_object" });
    return (await openai.responses.retrieve(id)).output_text;
  },
  embeddings: async ({ openai }) =>
    String((await openai.embeddings.create({ model: "text-embedding-3-small", input: "Hello" })).data[0].embedding),
  anthropic: hello.anthropic,
  "anthropic-stream": ({ anthropic }) =>
    anthropic.messages.stream({ model: "claude-sonnet-4-5", messages, max_tokens: 200 }).finalText(),
  gemini: hello.gemini,
  "gemini-stream": ({ gemini }) =>
    join(gemini.models.generateContentStream({ model: "gemini-2.5-flash", contents: "Say hello." }), (c) => c.text),
  // The SDK always asks for server-sent events, so this is the call of the REST reference.
  async "gemini-array"() {
    const answer = await fetch(
      `${url}/v1beta/models/gemini-2.5-flash:streamGenerateContent?key=${keyOf("gemini-array")}`,
      {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ contents: [{ parts: [{ text: "Say hello." }] }] }),
      },
    );
    return join(answer.json(), (chunk) => chunk.candidates[0].content.parts[0].text);
  },
};

await inParallel(
  Object.fromEntries(Object.entries(modes).map(([name, call]) => [name, () => call(clients(url, name))])),
);
