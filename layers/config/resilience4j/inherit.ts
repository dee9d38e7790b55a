// Which config each config and instance is laid over.
import type { Findings } from "../Findings.ts"
import { missingBase, resolveLineage } from "../lineage.ts"
import type { Block } from "./Block.ts"
import type { Collected } from "./collect.ts"
import type { Property } from "./sections.ts"

const openWaitShape: ReadonlyArray<Property> = [
  "enableExponentialBackoff",
  "exponentialBackoffMultiplier",
  "exponentialMaxWaitDurationInOpenState",
  "enableRandomizedWait",
  "randomizedWaitFactor"
]

/** The configs that `default` itself is built on. They cannot also inherit from it. */
const underDefault = (configs: ReadonlyMap<string, Block>): ReadonlySet<Block | undefined> => {
  const found = new Set<Block | undefined>()
  let block = configs.get("default")
  for (; block && !found.has(block); block = configs.get(block.get("baseConfig") ?? "")) found.add(block)
  return found
}

export const inherit = (collected: Collected, findings: Findings): Collected => {
  const isBreaker = collected.section.name === "circuitbreaker"

  const layOver = (block: Block, parent: Block | undefined): Block => {
    if (parent === undefined) return block
    // A breaker's wait comes as a whole: setting the duration starts it afresh.
    const wait = block.setting("waitDurationInOpenState")
    const lost = wait ? openWaitShape.filter((property) => parent.get(property) && !block.setting(property)) : []
    if (wait && lost.length > 0) {
      findings.warn(
        wait.where,
        `as in Resilience4j, setting it drops the inherited ${lost.join(", ")}; repeat them here to keep them`
      )
    }
    return block.over(parent, wait ? openWaitShape : [])
  }

  const roots = underDefault(collected.configs)
  const inheritsDefault = (block: Block): boolean => !isBreaker && roots.size > 0 && !roots.has(block)
  const configs = resolveLineage<Block, Block>(
    {
      members: collected.configs,
      baseOf: (block) =>
        block.setting("baseConfig") ?? (inheritsDefault(block) ? { value: "default", where: block.where } : undefined),
      layOver
    },
    findings
  )

  const parentOf = (name: string, instance: Block): Block | undefined => {
    const base = instance.setting("baseConfig")
    if (base === undefined) {
      const namesake = isBreaker ? collected.configs.get(name) : undefined
      const skipped = namesake?.setting("baseConfig")
      if (skipped) {
        findings.warn(
          skipped.where,
          "as in Resilience4j, the instance of the same name skips this base; to inherit it, rename the config and give the instance a baseConfig"
        )
      }
      return namesake ?? configs.get("default")
    }
    if (!configs.has(base.value)) findings.error(base.where, missingBase(base.value, configs))
    else if (isBreaker && base.value === name) {
      findings.error(
        base.where,
        "a breaker cannot name itself as its base; remove the line, and the config of its name applies"
      )
    }
    return configs.get(base.value)
  }

  const instances = [...collected.instances].map(
    ([name, block]) => [name, layOver(block, parentOf(name, block))] as const
  )
  return { ...collected, configs, instances: new Map(instances) }
}
