// A language model over the real `openai` SDK, and a loopback server that answers as its Chat Completions API does.
import { once } from "node:events"
import { createServer, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { Effect, Latch, Queue, Stream } from "effect"
import { LanguageModel, type Response, Tool } from "effect/ai"
import { ResilientAi } from "effect-resilience/layers/ai"
import OpenAI from "openai"

export type Answer = (response: ServerResponse) => void
type Body = OpenAI.ChatCompletionCreateParams

const usage = { prompt_tokens: 30, completion_tokens: 12 }
const toolCall = { index: 0, id: "call_1", type: "function", function: { name: "charge", arguments: '{"cents":5}' } }

const sendJson = (response: ServerResponse, status: number, body: unknown, headers = {}) =>
  void response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body))

export const says =
  (content: string): Answer =>
  (response) =>
    sendJson(response, 200, { id: "r1", choices: [{ message: { content } }], usage })

export const callsTool: Answer = (response) =>
  sendJson(response, 200, { id: "r1", choices: [{ message: { tool_calls: [toolCall] } }], usage })

export const fails =
  (status: number, code = "", headers = {}): Answer =>
  (response) =>
    sendJson(response, status, { error: { message: `failed with ${status}`, code } }, headers)

export const hangs: Answer = () => {}

/** Text, or a tool call. The stream opens as OpenAI's does, with a chunk that has only the role. */
export const streams =
  (deltas: ReadonlyArray<string | "tool">, ending: "finish" | "stall" | "error" = "finish"): Answer =>
  (response) => {
    const send = (data: unknown) => response.write(`data: ${JSON.stringify(data)}\n\n`)
    response.writeHead(200, { "content-type": "text/event-stream" })
    send({ id: "r1", choices: [{ delta: { role: "assistant", content: "" } }] })
    for (const content of deltas)
      send({ choices: [{ delta: content === "tool" ? { tool_calls: [toolCall] } : { content } }] })
    if (ending === "stall") return
    send(ending === "error" ? { error: { message: "it broke", type: "server_error" } } : { choices: [], usage })
    response.end("data: [DONE]\n\n")
  }

const bodyOf = ({ prompt, tools }: LanguageModel.ProviderOptions) => ({
  model: "test",
  messages: prompt.content.map(({ content }) => ({
    role: "user" as const,
    content: typeof content === "string" ? content : content.map((part) => ("text" in part ? part.text : "")).join("")
  })),
  tools: tools.map((tool) => ({
    type: "function" as const,
    function: { name: tool.name, parameters: Tool.getJsonSchema(tool) }
  }))
})

const callPart = (call: { id?: string; function?: { name?: string; arguments?: string } }) => ({
  type: "tool-call" as const,
  id: call.id ?? "",
  name: call.function?.name ?? "",
  params: JSON.parse(call.function?.arguments ?? "{}")
})

const finishParts = (used: OpenAI.CompletionUsage | null | undefined): Array<Response.FinishPartEncoded> => {
  if (!used) return []
  const usage = { inputTokens: { total: used.prompt_tokens }, outputTokens: { total: used.completion_tokens } }
  return [{ type: "finish", reason: "stop", usage }]
}

function* streamParts({
  id,
  choices: [choice],
  usage
}: OpenAI.ChatCompletionChunk): Iterable<Response.StreamPartEncoded> {
  const { role, content, tool_calls = [] } = choice?.delta ?? {}
  if (role)
    yield* [
      { type: "response-metadata", id },
      { type: "text-start", id: "text" }
    ] as const
  if (typeof content === "string") yield { type: "text-delta", id: "text", delta: content }
  yield* tool_calls.map(callPart)
  yield* finishParts(usage)
}

export const makeModel = (baseURL: string, codecTransformer?: LanguageModel.CodecTransformer) => {
  const { completions } = new OpenAI({ baseURL, apiKey: "test", maxRetries: 0 }).chat
  return LanguageModel.make({
    codecTransformer,
    generateText: (request) =>
      Effect.map(
        ResilientAi.fromSdk((signal) => completions.create(bodyOf(request), { signal })),
        ({ choices: [choice], usage }) => [
          { type: "text" as const, text: choice?.message.content ?? "" },
          ...(choice?.message.tool_calls ?? []).map(callPart),
          ...finishParts(usage)
        ]
      ),
    streamText: (request) =>
      ResilientAi.streamFromSdk((signal) => completions.create({ ...bodyOf(request), stream: true }, { signal })).pipe(
        Stream.map(streamParts),
        Stream.flattenIterable
      )
  })
}

/** Gives the answers in turn, and then the last again. */
export const startProvider = Effect.fnUntraced(function* (...answers: Array<Answer>) {
  const requests: Array<Body> = []
  const arrivals = yield* Queue.unbounded<Latch.Latch>()
  const server = createServer(async (request, response) => {
    const closed = Latch.makeUnsafe()
    response.on("close", () => closed.openUnsafe())
    const count = requests.push((await json(request)) as Body)
    answers[Math.min(count, answers.length) - 1]?.(response)
    Queue.offerUnsafe(arrivals, closed)
  })
  yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
  const stop = Effect.sync(() => server.close().closeAllConnections())
  yield* Effect.addFinalizer(() => stop)
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  /** `arrival` waits for the next request, and gives a latch that opens when its response is closed. */
  return { url, model: yield* makeModel(url), requests, arrival: Queue.take(arrivals), stop }
})
