import { Throttled } from "../../Errors.ts"
import {
  type Call,
  type Decision,
  type Guard,
  KeyTable,
  makeError,
  type Permit,
  type Refusal,
  type Result,
  refuse,
  type Self
} from "../../extend/Pattern.ts"
import type { ThrottleSettings } from "./options.ts"
import { SendRate } from "./SendRate.ts"

export interface ThrottleSnapshot {
  readonly refused: number
  /** The share of calls that it has lately refused, for the key that fares worst. */
  readonly refusalChance: number
}

/** A tenant is throttled only while its own refusals are this far ahead of its acceptances. */
const tenantRefusals = 3
/** Refused tenants remembered for each key. At `maxKeys` apiece, the bound would be its square. */
const tenantsPerKey = 32

/** Sends about `factor` times what the dependency accepts. A key has no state until the dependency first refuses it. */
export class Throttle implements Guard, Permit {
  private readonly self: Self<ThrottleSettings>
  private refused = 0
  private readonly rates: KeyTable<SendRate>
  private readonly refusal: Refusal<Throttled>
  /** Until the first refusal, a call costs nothing here. */
  private everRefused = false

  constructor(self: Self<ThrottleSettings>) {
    this.self = self
    this.rates = new KeyTable(self.policy.settings.maxKeys, (key) => new SendRate(key))
    this.refusal = refuse(makeError(Throttled, { _tag: "Throttled", policy: self.policy.name }))
  }

  enter(call: Call): Decision {
    const rate = this.rateOf(call)
    if (rate === undefined) return this
    const { settings } = this.self
    const now = call.now()
    rate.advance(now, call.clock, settings)
    const exempt = rate.refusedTenants !== undefined && (rate.refusedTenants.get(call.tenant) ?? 0) < tenantRefusals
    if (!exempt && !rate.admits(call.rank, now, settings.window)) {
      this.refused++
      return this.refusal
    }
    rate.admitted(now, settings.window)
    return this
  }

  start(call: Call): void {
    this.rateOf(call)?.sent(call.now(), this.self.settings.window)
  }

  observe({ call, outcome, reading, started }: Result): void {
    if (outcome === "overloaded" && started) this.noteRefusal(call, reading.status === 503)
    else if (started && outcome !== "ignored") {
      const rate = this.rateOf(call)
      rate?.accepted(call.startedAt, this.self.settings.window)
      if (rate) this.count(rate, call, -1)
    }
  }

  hasSpare(call: Call): boolean {
    return !Number.isFinite(this.rateOf(call)?.rate)
  }

  forget(key: string): void {
    this.rates.forget(key)
  }

  tune(): void {
    this.rates.maxKeys = this.self.policy.settings.maxKeys
  }

  snapshot(now: number): ThrottleSnapshot {
    const since = now - 2 * this.self.settings.window
    const worse = (worst: number, rate: SendRate) => (rate.lastUsed > since ? Math.max(worst, rate.heldShare) : worst)
    return { refused: this.refused, refusalChance: this.rates.all().reduce(worse, 0) }
  }

  private rateOf(call: Call): SendRate | undefined {
    return this.everRefused ? this.rates.peek(call.key) : undefined
  }

  private noteRefusal(call: Result["call"], busy: boolean): void {
    const { rates } = this
    const rate = rates.acquire(call.key, call)
    if (rate === undefined) return
    this.everRefused = true
    rate.refused(busy, call.startedAt)
    rates.release(rate)
    if (call.tenant !== undefined) rate.refusedTenants ??= new Map()
    this.count(rate, call, 1)
  }

  private count({ refusedTenants: tenants }: SendRate, { key, tenant }: Call, change: number): void {
    if (tenants === undefined) return
    const lead = Math.min(2 * tenantRefusals, (tenants.get(tenant) ?? 0) + change)
    if (lead > 0) tenants.set(tenant, lead)
    else tenants.delete(tenant)
    if (tenants.size > (key === undefined ? this.rates.maxKeys : tenantsPerKey))
      tenants.delete(tenants.keys().next().value)
  }
}
