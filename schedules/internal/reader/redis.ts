import { type Judge, verdictOf } from "./Reading.ts"

/** Redis's clients give an error reply no code, only its text. These replies blame the command. */
const badCommand =
  /^(WRONGTYPE |ERR (value is |wrong number of arguments |syntax error|no such key|index out of range))/

export const judgeRedisReply: Judge = ({ message }) =>
  message && badCommand.test(message) ? verdictOf("success", "a bad Redis command") : undefined
