// Judges a database driver's error by its SQLSTATE, or by SQLite's result code.
import { fieldOf } from "./fields.ts"
import { type Judge, outcomesByName, verdictOf } from "./Reading.ts"

/** By the whole code, or else by its class: the first two characters. */
const states = outcomesByName({
  // The statement or its data is at fault, or a function raised an error of its own.
  success: "0A 20 21 22 23 26 27 2B 2F 34 3F 42 44 45 54 P0",
  // A serialization failure, a deadlock, and a lock that was not to be had.
  conflict: "40001 40P01 55P03",
  // The server is starting or stopping, and turned the connection away.
  unsent: "57P03",
  overloaded: "53",
  transient: "08 57 58",
  // An earlier error aborted the transaction, and that one has been counted.
  ignored: "25P02",
  // A wrong password, or no such database.
  fatal: "28 3D"
})

export const judgeSqlState: Judge = ({ code, severity, sqlState }) => {
  // PostgreSQL's drivers call it `code`, as any error might, so ask for the `severity` that comes with it.
  const state = typeof severity === "string" ? code : sqlState
  if (typeof state !== "string" || !/^[0-9A-Z]{5}$/.test(state)) return undefined
  const outcome = states.get(state) ?? states.get(state.slice(0, 2))
  return outcome && verdictOf(outcome, `SQLSTATE ${state}`)
}

/** SQLite's primary result codes that blame the statement or its data. */
const sqliteBadInput: Readonly<Record<number, string>> = {
  1: "SQLITE_ERROR",
  18: "SQLITE_TOOBIG",
  19: "SQLITE_CONSTRAINT",
  20: "SQLITE_MISMATCH"
}

/** `node:sqlite` gives an extended result code, whose low byte is the primary one. */
export const judgeSqliteError: Judge = ({ error, code }) => {
  const extended = code === "ERR_SQLITE_ERROR" ? fieldOf(error, "errcode") : undefined
  const name = typeof extended === "number" ? sqliteBadInput[extended & 0xff] : undefined
  return name === undefined ? undefined : verdictOf("success", name)
}
