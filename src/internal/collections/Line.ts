// A class, not a literal, for the reason given in `Frame`.
export class Place<A> {
  readonly value: A
  previous: Place<A> | undefined
  next: Place<A> | undefined = undefined

  constructor(value: A, previous: Place<A> | undefined) {
    this.value = value
    this.previous = previous
  }
}

/** A queue that anyone can leave in constant time, as a cancelled waiter must. */
export class Line<A> {
  size = 0
  private head: Place<A> | undefined = undefined
  private tail: Place<A> | undefined = undefined

  get first(): A | undefined {
    return this.head?.value
  }

  get last(): A | undefined {
    return this.tail?.value
  }

  join(value: A): Place<A> {
    const place = new Place(value, this.tail)
    if (this.tail) this.tail.next = place
    else this.head = place
    this.tail = place
    this.size++
    return place
  }

  joinFirst(value: A): Place<A> {
    const { head } = this
    if (head === undefined) return this.join(value)
    const place = new Place(value, undefined)
    place.next = head
    this.head = head.previous = place
    this.size++
    return place
  }

  /** A place may leave only once. */
  leave(place: Place<A>): void {
    const { previous, next } = place
    // Otherwise one place that has grown old would keep all that came after it from being collected young.
    place.previous = place.next = undefined
    if (previous) previous.next = next
    else this.head = next
    if (next) next.previous = previous
    else this.tail = previous
    this.size--
  }

  toArray(): Array<A> {
    const values: Array<A> = []
    for (let place = this.head; place; place = place.next) values.push(place.value)
    return values
  }
}
