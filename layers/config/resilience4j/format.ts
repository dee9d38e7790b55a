// A Resilience4j file as policies: the instances of one name, in whichever sections, make one policy.

import { decodeOptions, type Written } from "../../../src/extend/Options.ts"
import { builtInCatalog } from "../catalog.ts"
import { describeProblem, Findings, shown } from "../Findings.ts"
import { type Format, maxPolicies } from "../Format.ts"
import { merge, unset } from "../internals.ts"
import type { Document } from "../source/entries.ts"
import { type Target, undeclared } from "../Target.ts"
import type { Block } from "./Block.ts"
import { collect } from "./collect.ts"
import { classifyOf, whenOf } from "./exceptions.ts"
import { inherit } from "./inherit.ts"
import * as options from "./options.ts"
import { orderOf } from "./order.ts"
import { origins } from "./origins.ts"
import type { SectionName } from "./sections.ts"

const anyPolicy = undeclared(builtInCatalog)

type Blocks = Partial<Record<SectionName, Block | undefined>>

const optionOf: Record<SectionName, string> = {
  circuitbreaker: "circuitBreaker",
  retry: "retry",
  ratelimiter: "rateLimit",
  timelimiter: "timeout",
  bulkhead: "bulkhead",
  "thread-pool-bulkhead": "bulkhead"
}

/** Options that a section can leave unset, and that would change what it means if the code's values showed through. */
const displaced: Partial<Record<SectionName, Written>> = {
  circuitbreaker: { window: { calls: unset, time: unset }, probeTimeout: unset, initialState: unset },
  ratelimiter: { burst: unset }
}

const displacedBy = (blocks: Blocks, target: Target): Written =>
  Object.fromEntries(
    (Object.keys(displaced) as Array<SectionName>)
      .filter((section) => blocks[section] && target.options[optionOf[section]])
      .map((section) => [optionOf[section], displaced[section]])
  )

const translate = (blocks: Blocks, order: string, target: Target, findings: Findings): Written => {
  const { circuitbreaker, retry, ratelimiter, timelimiter, bulkhead, "thread-pool-bulkhead": pool } = blocks
  const timeout = timelimiter && options.timeoutOption(timelimiter, findings)
  const classify = circuitbreaker && classifyOf(circuitbreaker, target, findings)
  const queued = pool && options.threadPoolOptions(pool, timeout ?? 10_000, findings)
  // Merging drops what is undefined.
  return merge(displacedBy(blocks, target), {
    timeout,
    retry: retry && {
      ...options.retryOptions(retry, findings),
      when: whenOf(retry, !!(classify ?? target.sharedBreaker), target, findings)
    },
    circuitBreaker: circuitbreaker && options.breakerOptions(circuitbreaker, findings),
    bulkhead: bulkhead ? options.bulkheadOptions(bulkhead) : queued,
    rateLimit: ratelimiter && options.rateLimitOptions(ratelimiter, findings),
    classify,
    order: Object.values(blocks).some(Boolean) ? order : undefined
  })
}

export const readResilience4j = (documents: ReadonlyArray<Document>, findings: Findings): Format => {
  const all = collect(documents, findings).map((collected) => inherit(collected, findings))
  const order = orderOf(all, findings)
  const instanceNames = new Set(all.flatMap(({ instances }) => [...instances.keys()]))

  const blocksFor = (name: string, target: Target): Blocks => {
    const own = all.filter(({ instances }) => instances.has(name))
    const taken = new Set(own.map(({ section }) => optionOf[section.name]))
    // Defaults reach the patterns that the code declares, as they reach the annotations on a Java method.
    const wanted = (option: string): boolean =>
      !taken.has(option) && (target.hasRoomFor(option) || (target.canGain(option) && own.length === 0))
    return Object.fromEntries(
      all
        .filter(({ section }) => !target.leavesToNamesake(optionOf[section.name]))
        .map(({ section, instances, configs }) => [
          section.name,
          instances.get(name) ??
            (wanted(optionOf[section.name]) ? (configs.get(name) ?? configs.get("default")) : undefined)
        ])
    )
  }

  const originIn = (blocks: Blocks, option: string): string | undefined => {
    for (const [prefix, section, property] of origins) {
      const block = blocks[section]
      if (block && option.startsWith(prefix)) return block.setting(property)?.where ?? `${block.where}.${property}`
    }
    return all
      .map(({ section }) => (optionOf[section.name] === option ? blocks[section.name] : undefined))
      .find(Boolean)?.where
  }

  const check = (blocks: Blocks, where: string, findings: Findings): void => {
    const decoded = decodeOptions(builtInCatalog.schema, translate(blocks, order, anyPolicy, findings))
    for (const problem of decoded._tag === "Failure" ? decoded.failure : []) {
      findings.error(originIn(blocks, problem.option) ?? where, describeProblem(problem))
    }
  }

  const configNames = new Set(all.flatMap(({ configs }) => [...configs.keys()]))
  for (const name of [...instanceNames].slice(0, maxPolicies)) {
    const blocks = blocksFor(name, anyPolicy)
    check(blocks, shown(name), findings)
    const pool = blocks["thread-pool-bulkhead"]
    if (pool && blocks.bulkhead) {
      findings.warn(
        pool.where,
        "ignored: a policy has one bulkhead, and the bulkhead of the same name applies; rename one to use both"
      )
    }
  }
  for (const { section, configs, instances } of all) {
    // Instances complete their configs, so a config's own gaps matter only where there is no instance.
    const heard = instances.size === 0 ? findings : findings.errorsOnly()
    for (const block of [...configs.values()].slice(0, maxPolicies))
      check({ [section.name]: block }, block.where, heard)
    const unused =
      instances.size === 0 && instanceNames.size > 0 && section.name !== "timelimiter" && configs.get("default")
    if (unused) {
      findings.warn(
        unused.where,
        `no instance uses it, so of the policies shown it reaches only those whose code declares ${optionOf[section.name]}; to give it to one, add ${section.name}.instances.NAME.baseConfig: default`
      )
    }
  }

  return {
    names: [...instanceNames],
    otherNames: [...configNames],
    overridesFor: (name, target) => translate(blocksFor(name, target), order, target, new Findings()),
    originOf: (name, option) => originIn(blocksFor(name, anyPolicy), option)
  }
}
