import { type Findings, quoted, shown } from "./Findings.ts"

export interface Family<Member, Resolved> {
  readonly members: ReadonlyMap<string, Member>
  /** The name of a member's base, and where that is written. */
  readonly baseOf: (member: Member) => { readonly value: string; readonly where: string } | undefined
  readonly layOver: (member: Member, base: Resolved | undefined) => Resolved
}

/** Says that a base is not among `names`. */
export const missingBase = (base: string, names: ReadonlyMap<string, unknown>): string => {
  const some: Array<string> = []
  for (const name of names.keys()) if (some.push(name) === 20) break
  return `there is no base called ${quoted(base)}; ${some.length > 0 ? `there are: ${shown(some.join(", "))}` : "none is defined"}`
}

/** Lays each member over its chain of bases, once each and without recursion. Reports missing bases and cycles. */
export const resolveLineage = <Member, Resolved>(
  { members, baseOf, layOver }: Family<Member, Resolved>,
  findings: Findings
): Map<string, Resolved> => {
  const resolved = new Map<string, Resolved>()
  for (const start of members.keys()) {
    const chain = new Map<string, Member>()
    let name: string | undefined = start
    while (name !== undefined && !resolved.has(name)) {
      const member = members.get(name) as Member
      chain.set(name, member)
      const base = baseOf(member)
      name = undefined
      if (base === undefined) break
      if (chain.has(base.value)) {
        const names = [...chain.keys(), base.value]
        findings.error(
          base.where,
          `the bases form a cycle: ${shown(names.slice(names.indexOf(base.value)).join(" → "))}`
        )
      } else if (!members.has(base.value)) findings.error(base.where, missingBase(base.value, members))
      else name = base.value
    }
    let below = name === undefined ? undefined : resolved.get(name)
    for (const [name, member] of [...chain].reverse()) {
      below = layOver(member, below)
      resolved.set(name, below)
    }
  }
  return resolved
}
