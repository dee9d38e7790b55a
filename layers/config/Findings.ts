import { noSuchOption, type Problem } from "../../src/extend/Options.ts"
import { InvalidPolicyFile } from "./InvalidPolicyFile.ts"

const maxListed = 200
const maxShownLength = 500

/** Keeps what a file says from flooding a message, or from steering the terminal that shows it. */
export const shown = (text: string): string =>
  (text.length > maxShownLength ? `${text.slice(0, maxShownLength)}…` : text).replace(/\p{Cc}/gu, "\uFFFD")

export const quoted = (value: unknown): string => shown(typeof value === "string" ? JSON.stringify(value) : `${value}`)

export const describeProblem = ({ value, allowed }: Problem): string =>
  allowed.startsWith(noSuchOption) ? allowed : `is ${shown(value)}; allowed: ${allowed}`

const listed = (messages: ReadonlySet<string>): ReadonlyArray<string> =>
  messages.size > maxListed
    ? [...[...messages].slice(0, maxListed), `and ${messages.size - maxListed} more`]
    : [...messages]

/** A failure that leaves nothing more to read. */
export const unusable = (where: string, problem: string): InvalidPolicyFile =>
  new InvalidPolicyFile({ errors: [`${where}: ${problem}`], warnings: [] })

/** Gathers what is wrong with a file, so that one run reports all of it, and each thing once. */
export class Findings {
  private errorSet = new Set<string>()
  private readonly warningSet = new Set<string>()

  /** Passes errors on to these findings, and drops warnings. */
  errorsOnly(): Findings {
    const findings = new Findings()
    findings.errorSet = this.errorSet
    return findings
  }

  error(where: string, problem: string): void {
    this.errorSet.add(`${where}: ${problem}`)
  }

  warn(where: string, problem: string): void {
    this.warningSet.add(`${where}: ${problem}`)
  }

  get warnings(): ReadonlyArray<string> {
    return listed(this.warningSet)
  }

  get failure(): InvalidPolicyFile | undefined {
    if (this.errorSet.size === 0) return undefined
    return new InvalidPolicyFile({ errors: listed(this.errorSet), warnings: this.warnings })
  }
}
