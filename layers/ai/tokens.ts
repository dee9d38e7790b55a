// What a request is charged to the policy's rate limits.
import type { ProviderOptions } from "effect/ai/LanguageModel"
import type * as Prompt from "effect/ai/Prompt"
import type { FinishPartEncoded, PartEncoded, StreamPartEncoded } from "effect/ai/Response"
import * as Tool from "effect/ai/Tool"
import { format } from "effect/Formatter"
import { sumAll } from "effect/Number"
import * as Record from "effect/Record"

export interface Tokens {
  readonly input: number
  readonly output: number
}

// Rough on purpose: an estimate matters only until the reported usage replaces it.
/** About right for English and for code. */
const charactersPerToken = 4
/** For the role and the separators. */
const tokensPerMessage = 4
/** About what an image or a page costs. A file's size says little of that. */
const tokensPerFile = 1_000
/** A short answer. Reserving the longest possible would idle most of a quota, or exceed a small one outright. */
const outputTokens = 256

const ofText = (text: string): number => Math.ceil(text.length / charactersPerToken)

const ofPart = (part: Prompt.Part): number => {
  if (part.type === "file") return tokensPerFile
  if (part.type === "tool-call") return ofText(format(part.params))
  if (part.type === "tool-result") return ofText(format(part.result))
  return "text" in part ? ofText(part.text) : 0
}

const ofMessage = ({ content }: Prompt.Message): number =>
  tokensPerMessage + (typeof content === "string" ? ofText(content) : sumAll(content.map(ofPart)))

/** Making a JSON Schema costs more than all the rest. */
const toolTokens = new WeakMap<Tool.Any, number>()

const ofTool = (tool: Tool.Any): number => {
  const tokens = toolTokens.get(tool) ?? ofText(`${tool.name} ${tool.description ?? ""} ${parametersOf(tool)}`)
  toolTokens.set(tool, tokens)
  return tokens
}

const parametersOf = (tool: Tool.Any): string => {
  try {
    return JSON.stringify(Tool.getJsonSchema(tool))
  } catch {
    // The provider reports a schema that it cannot send.
    return ""
  }
}

/** A token for every four characters of the prompt and the tools, 1,000 for each file, and 256 for the answer. */
export const estimateTokens = ({ prompt, tools }: Pick<ProviderOptions, "prompt" | "tools">): Tokens => ({
  input: sumAll(prompt.content.map(ofMessage)) + sumAll(tools.map(ofTool)),
  output: outputTokens
})

const amounts = ({ input, output }: Tokens) => ({ tokens: input + output, inputTokens: input, outputTokens: output })

export const isTokenLimit = (name: string): boolean => Object.hasOwn(amounts({ input: 0, output: 0 }), name)

/** The cost for those of the policy's limits that count tokens. The others are charged 1 for the request. */
export const costOf = (tokens: Tokens, limits: ReadonlyArray<string>): Record<string, number> =>
  Record.filter(amounts(tokens), (_, name) => limits.includes(name))

export const finishIn = (parts: ReadonlyArray<PartEncoded | StreamPartEncoded>): FinishPartEncoded | undefined =>
  parts.findLast((part) => part.type === "finish")

/** The estimate stands for whatever the provider did not report. */
export const usedTokens = (finish: FinishPartEncoded | undefined, estimate: Tokens): Tokens => ({
  input: finish?.usage.inputTokens.total ?? estimate.input,
  output: finish?.usage.outputTokens.total ?? estimate.output
})
