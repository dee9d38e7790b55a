import type { Findings } from "../Findings.ts"
import type { Collected } from "./collect.ts"

/** The order of retry and breaker is the one that aspect orders can change here. Any other change is reported. */
export const orderOf = (all: ReadonlyArray<Collected>, findings: Findings): "retry-inside" | "retry-outside" => {
  // `all` is in Resilience4j's default order, which starts with retry and the breaker.
  const aspects = all.flatMap(({ section, aspectOrder }) =>
    section.aspect
      ? [{ name: section.name, written: aspectOrder, order: aspectOrder?.value ?? section.aspect.order }]
      : []
  )
  aspects.forEach((inner, index) => {
    const passed = index < 2 ? [] : aspects.slice(0, index).filter((outer) => inner.order < outer.order)
    const where = [inner, ...passed].find(({ written }) => written)?.written?.where
    if (passed.length === 0 || where === undefined) return
    const remedy =
      inner.name === "timelimiter" ? "a deadline bounds the whole call" : "pipe a standalone pattern outside the policy"
    const names = passed.map(({ name }) => name).join(" and ")
    findings.warn(
      where,
      `putting ${inner.name} outside ${names} cannot carry over, since only retry and the breaker can swap; ${remedy}`
    )
  })
  const [retry, breaker] = aspects
  return retry && breaker && breaker.order < retry.order ? "retry-inside" : "retry-outside"
}
