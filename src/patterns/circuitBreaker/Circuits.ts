import { KeyTable, type Self } from "../../extend/Pattern.ts"
import { Circuit, type CircuitGroup } from "./Circuit.ts"
import { isTripped, type Mode } from "./machine.ts"
import type { BreakerSettings } from "./options.ts"
import type { Time } from "./windows.ts"

const tenantKey = (key: string | undefined, tenant: string): string => `${key?.length ?? ""}:${key ?? ""}${tenant}`

/** A breaker's circuits: one for each key and, for calls that name a tenant, one more for each tenant of each key. */
export class Circuits implements CircuitGroup {
  readonly self: Self<BreakerSettings>
  /** What an operator last chose for every key. New keys start in it. */
  mode: Mode
  readonly keys: KeyTable<Circuit>
  private readonly tenants: KeyTable<Circuit>
  /** Whose circuit is being acquired, in case it has to be made. */
  private subject: Circuit["subject"] | undefined = undefined

  constructor(self: Self<BreakerSettings>) {
    const { maxKeys } = self.policy.settings
    const automatic: CircuitGroup = { self, mode: "Closed" }
    this.self = self
    this.mode = self.settings.initialState
    this.keys = new KeyTable(maxKeys, (key) => new Circuit(this, key))
    this.tenants = new KeyTable(maxKeys, (key) => new Circuit(automatic, key, this.subject))
  }

  /** The circuit stays until `release`. */
  acquire(key: string | undefined, time: Time): Circuit {
    return this.keys.acquire(key, time) ?? this.unstored(key)
  }

  /** Undefined if the table is full of open or busy circuits. */
  acquireTenant(key: string | undefined, tenant: string, time: Time): Circuit | undefined {
    this.subject = { key, tenant }
    return this.tenants.acquire(tenantKey(key, tenant), time)
  }

  peekTenant(key: string | undefined, tenant: string | undefined): Circuit | undefined {
    return tenant === undefined ? undefined : this.tenants.peek(tenantKey(key, tenant))
  }

  release(circuit: Circuit): void {
    const table = circuit.subject.tenant === undefined ? this.keys : this.tenants
    table.release(circuit)
  }

  /** Those of every key, and those of the tenants that are being refused. */
  all(): Array<Circuit> {
    return [...this.keys.all(), ...this.tenants.all().filter(({ state }) => isTripped(state))]
  }

  /** An order for one key must reach that key and no other, so it gets a circuit even past `maxKeys`. */
  enter(keys: ReadonlyArray<string | undefined>, mode: Mode, reason: "Manual" | "Shared", time: Time): void {
    for (const key of keys) {
      const circuit = this.keys.acquire(key, time, true) as Circuit
      circuit.enter(mode, reason)
      this.keys.release(circuit)
    }
    const chosen = new Set(keys)
    for (const circuit of this.tenants.all()) if (chosen.has(circuit.subject.key)) circuit.enter("Closed", reason)
  }

  forget(key: string): void {
    this.keys.forget(key)
    for (const circuit of this.tenants.all())
      if (circuit.subject.key === key) this.tenants.forget(circuit.key as string)
  }

  tune(newWaits: boolean): void {
    for (const table of [this.keys, this.tenants]) {
      table.maxKeys = this.self.policy.settings.maxKeys
      for (const circuit of table.all()) circuit.tune(newWaits)
    }
  }

  /** A key that finds the table full of open or busy circuits goes unprotected, so that it is not refused for others. */
  private unstored(key: string | undefined): Circuit {
    const circuit = new Circuit(this, key)
    circuit.users = Number.POSITIVE_INFINITY
    return circuit
  }
}
