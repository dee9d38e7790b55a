import * as Schema from "effect/Schema"

/** A file that cannot be used. Each of its `errors` names the file and, where there is one, the key. */
export class InvalidPolicyFile extends Schema.TaggedError<InvalidPolicyFile>()("InvalidPolicyFile", {
  errors: Schema.Array(Schema.String),
  warnings: Schema.Array(Schema.String)
}) {
  override get message(): string {
    return this.errors.join("\n")
  }
}
