import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import type { FellBack, Transition } from "../../../src/Events.ts"
import type { Pattern } from "../../../src/extend/index.ts"
import { Allowance } from "../../internal/Allowance.ts"
import { describe } from "./describe.ts"
import { printable } from "./errors.ts"

type Logged = Transition | FellBack

/** Each type has an allowance of its own, so that fallbacks never crowd out a transition. */
type Allowances = Readonly<globalThis.Record<Logged["_tag"], Allowance>>

export const programAllowances = (): Allowances => ({ Transition: new Allowance(500), FellBack: new Allowance(50) })

/** Logs one policy's transitions and fallbacks, at a bounded rate. */
export class Log {
  private readonly context: Context.Context<never>
  private readonly program: Allowances
  private readonly own: Allowances = { Transition: new Allowance(20), FellBack: new Allowance(1) }
  private readonly suppressed = { Transition: 0, FellBack: 0 }

  /** `context` serves events that no call led to. */
  constructor(context: Context.Context<never>, program: Allowances) {
    this.context = context
    this.program = program
  }

  add(event: Logged, origin: Pattern.Origin | undefined, time: number, durationMillis: number | undefined): void {
    const type = event._tag
    if (!(this.own[type].take(time) && this.program[type].take(time))) {
      this.suppressed[type]++
      return
    }
    const { summary, details, error } = describe(event, origin)
    const span = origin?.fiber.cache.span
    const key = printable(event.key)
    const annotations = {
      policy: event.policy,
      operation: span?._tag === "Span" ? span.name : (key ?? event.policy),
      key,
      durationMillis: durationMillis && +durationMillis.toFixed(1),
      error: error?.type,
      errorMessage: error?.message,
      ...details,
      suppressed: this.suppressed[type] || undefined
    }
    this.suppressed[type] = 0
    const mending = type === "Transition" && (event.to === "Closed" || event.to === "HalfOpen")
    const line = Effect.annotateLogs(
      (mending ? Effect.logInfo : Effect.logWarning)(summary),
      Record.filter(annotations, (value) => value !== undefined)
    )
    // The caller's context has its loggers and correlation id. On a fiber of its own, a broken logger fails alone.
    Effect.runForkWith(origin?.context ?? this.context)(line)
  }
}
