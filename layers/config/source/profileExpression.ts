const maxTokens = 200

/** Whether a condition such as `prod & !(eu | us)` holds. `undefined` if it is malformed. */
export const holds = (expression: string, active: ReadonlySet<string>): boolean | undefined => {
  const tokens: Array<string> = expression.match(/[()&|!]|[^()&|!\s]+/g) ?? []
  if (tokens.length > maxTokens) return undefined
  let wellFormed = true

  const operand = (): boolean => {
    const token = tokens.shift()
    if (token === "!") return !operand()
    if (token === "(") {
      const value = operation()
      wellFormed &&= tokens.shift() === ")"
      return value
    }
    wellFormed &&= token !== undefined && !")&|".includes(token)
    return active.has(token ?? "")
  }

  // As in Spring, & and | cannot be mixed without parentheses.
  const operation = (): boolean => {
    const values = [operand()]
    const operator = tokens[0] === "&" ? "&" : "|"
    while (tokens[0] === operator) {
      tokens.shift()
      values.push(operand())
    }
    return operator === "&" ? values.every(Boolean) : values.some(Boolean)
  }

  const value = operation()
  return wellFormed && tokens.length === 0 ? value : undefined
}
