import { anything, type ExceptionKind, exceptionKinds, type Traits } from "./exceptionKinds.ts"

const simpleName = (className: string): string => className.split(/[.$]/).at(-1) ?? className

/** Packages whose classes no JavaScript error is named after, as one may be after the application's own. */
const javaLibrary =
  /^(?:javax?|jakarta|kotlinx?|feign|okhttp3|retrofit2|reactor|redis|software\.amazon|org\.(?:springframework|apache|hibernate|redisson|neo4j|postgresql)|io\.(?:lettuce|netty|grpc|micronaut|quarkus|smallrye|vertx|ktor|r2dbc)|com\.(?:fasterxml|mongodb|mysql|amazonaws|azure|google|netflix))\./

const clientErrors = Array.from({ length: 100 }, (_, index) => 400 + index)

/** One of Resilience4j's lists of exception classes. */
export class ExceptionList {
  readonly classNames: ReadonlyArray<string>
  private readonly simpleNames: ReadonlySet<string>
  private readonly kinds: ReadonlyArray<ExceptionKind>

  constructor(classNames: ReadonlyArray<string> = []) {
    this.classNames = classNames
    this.simpleNames = new Set(classNames.map(simpleName))
    this.kinds = [...this.simpleNames].flatMap((name) => exceptionKinds.get(name) ?? [])
  }

  get isEmpty(): boolean {
    return this.classNames.length === 0
  }

  get takesAnything(): boolean {
    return this.kinds.includes(anything)
  }

  /** Whether some failure of a dependency is sure to match, whatever the program calls its errors. */
  get knowsAFailure(): boolean {
    return this.kinds.some((kind) => kind.fromDependency)
  }

  /** The classes that nothing here stands for. */
  get withoutCounterpart(): ReadonlyArray<string> {
    return this.classNames.filter((name) => javaLibrary.test(name) && !exceptionKinds.has(simpleName(name)))
  }

  /** Whether it tells some 4xx from others, by their status. */
  get splitsClientErrors(): boolean {
    const matched = clientErrors.filter((status) => this.matches({ names: new Set(), status }))
    return matched.length > 0 && matched.length < clientErrors.length
  }

  namesItself({ names }: Traits): boolean {
    return [...names].some((name) => this.simpleNames.has(name))
  }

  matches(traits: Traits): boolean {
    return this.namesItself(traits) || this.kinds.some((kind) => kind.matches(traits))
  }
}
