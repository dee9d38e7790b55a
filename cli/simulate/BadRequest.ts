import * as Data from "effect/Data"

/** Something on the command line that cannot be done. */
export class BadRequest extends Data.TaggedError("BadRequest")<{ readonly message: string }> {}
