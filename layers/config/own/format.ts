// Our own format: options by policy name under `resilience`, with `defaults` for all and `bases` to extend.

import * as Record from "effect/Record"
import * as Result from "effect/Result"
import { decodeOptions, isSection, type Written } from "../../../src/extend/Options.ts"
import { type Catalog, isPattern } from "../catalog.ts"
import { describeProblem, type Findings } from "../Findings.ts"
import { type Format, maxPolicies } from "../Format.ts"
import { merge, relaxed, valueAt } from "../internals.ts"
import { missingBase, resolveLineage } from "../lineage.ts"
import type { Document } from "../source/entries.ts"
import { collect, type Member } from "./collect.ts"
import { withoutForeignKeys } from "./foreignKeys.ts"

const maxCharacters = 20_000

/** Options with those of their bases, and the members that they come from, nearest first. */
interface Inherited {
  readonly options: Written
  readonly member: Member
  readonly base: Inherited | undefined
}

export const readOwnFormat = (
  documents: ReadonlyArray<Document>,
  catalog: Catalog,
  deferUnknownSections: boolean,
  findings: Findings
): Format => {
  const known = new Set([...(catalog.shape.fields?.keys() ?? []), "extends"].map(relaxed))
  const isDeferred = (option: string, isSection: boolean): boolean =>
    deferUnknownSections && isSection && !known.has(relaxed(option))
  const isOption = (option: string, isSection: boolean): boolean =>
    known.has(relaxed(option)) || isDeferred(option, isSection)
  const { defaults, bases, policies } = collect(
    withoutForeignKeys(documents, isOption, findings),
    catalog.shape,
    findings
  )

  const check = (member: Member): void => {
    const { idempotent, ...options } = member.options
    if (idempotent !== undefined) {
      findings.error(member.whereIs("idempotent"), "only code can say whether a call is safe to repeat; remove it")
    }
    const checked = Record.filter(options, (value, option) => !isDeferred(option, isSection(value)))
    const decoded = decodeOptions(catalog.schema, checked, "file")
    if (Result.isSuccess(decoded)) return
    for (const problem of decoded.failure) findings.error(member.whereIs(problem.option), describeProblem(problem))
  }

  const layOver = (member: Member, base: Inherited | undefined): Inherited => {
    const options = merge(base?.options ?? {}, member.options)
    if (JSON.stringify(options).length <= maxCharacters) {
      check(member)
      return { options, member, base }
    }
    findings.error(member.whereIs(""), "its options, with those of its bases, are past the limit of 20,000 characters")
    return { options: {}, member, base }
  }

  const resolvedBases = resolveLineage<Member, Inherited>(
    { members: bases, baseOf: ({ base }) => base, layOver },
    findings
  )
  const inherit = (member: Member): Inherited => {
    const { base } = member
    if (base && !bases.has(base.value)) findings.error(base.where, missingBase(base.value, bases))
    return layOver(member, base && resolvedBases.get(base.value))
  }
  const shared = defaults && inherit(defaults)
  const named = new Map([...policies].slice(0, maxPolicies).map(([name, member]) => [name, inherit(member)]))

  return {
    names: [...policies.keys()],
    otherNames: shared ? ["default"] : [],
    overridesFor: (name, target) => {
      const own = named.get(name)?.options ?? {}
      const isAnothersPattern = (option: string): boolean =>
        isPattern(catalog, option) && !isPattern(target.catalog, option)
      const fitting = Record.filter(
        shared?.options ?? {},
        (_, option) => !isAnothersPattern(option) && (target.hasRoomFor(option) || target.canGain(option))
      )
      return merge(fitting, own)
    },
    originOf: (name, option) => {
      for (const start of [named.get(name), shared]) {
        for (let level = start; level; level = level.base) {
          if (valueAt(level.member.options, option) !== undefined) return level.member.whereIs(option)
        }
      }
      return undefined
    }
  }
}
