// Chooses the policies to simulate, and what each is shown beside.
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import { readBoolean, type Written } from "../../src/extend/Options.ts"
import { BadRequest } from "./BadRequest.ts"
import type { Policies } from "./policies.ts"

export interface Contender {
  readonly role: "policy" | "against" | "baseline"
  readonly label: string
  readonly options: Written
}

export interface LineUp {
  readonly policy: string
  readonly contenders: ReadonlyArray<Contender>
}

const lacks = (file: Policies, names: ReadonlyArray<string>) => {
  const present = [...file.byName.keys()].join(", ") || "none"
  return new BadRequest({ message: `${file.source} has no policy named ${names.join(" or ")}. It has: ${present}` })
}

/** The policy's own time limit and nothing else. One that has none is shown beside the default timeout. */
const timeoutOnly = ({ timeout, deadline }: Written): Written => {
  const limit = readBoolean(timeout) === false ? deadline : (timeout ?? deadline)
  return limit === undefined ? {} : { timeout: limit }
}

/** The policy of the same name, or else the other file's only one. */
const rivalOf = (name: string, against: Policies): Contender | undefined => {
  const policies = against.byName
  const found = policies.size === 1 ? ([...policies.keys()][0] as string) : name
  const options = policies.get(found)
  return options && { role: "against", label: `${found} in ${basename(against.source)}`, options }
}

export const chooseLineUps = (
  file: Policies,
  asked: ReadonlyArray<string>,
  against: Policies | undefined
): Effect.Effect<ReadonlyArray<LineUp>, BadRequest> => {
  const policies = file.byName
  if (policies.size === 0) return Effect.fail(new BadRequest({ message: `${file.source} has no policy to simulate` }))
  const unknown = asked.filter((name) => !policies.has(name))
  if (unknown.length > 0) return Effect.fail(lacks(file, unknown))

  const chosen = [...policies].filter(([name]) => asked.length === 0 || asked.includes(name))
  const unmatched = chosen.map(([name]) => name).filter((name) => against && !rivalOf(name, against))
  // When whole files are compared, a policy that only one of them has is shown beside the baseline alone.
  if (against && unmatched.length >= (asked.length > 0 ? 1 : chosen.length))
    return Effect.fail(lacks(against, unmatched))

  return Effect.succeed(
    chosen.map(([policy, options]): LineUp => {
      const rival = against && rivalOf(policy, against)
      const own: Contender = { role: "policy", label: policy, options }
      const baseline: Contender = { role: "baseline", label: "timeout only", options: timeoutOnly(options) }
      return { policy, contenders: rival ? [own, rival, baseline] : [own, baseline] }
    })
  )
}
