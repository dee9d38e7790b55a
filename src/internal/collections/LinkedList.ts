// A class, not a literal, for the reason given in `Frame`.
export class ListNode<A> {
  readonly value: A
  previous: ListNode<A> | undefined
  next: ListNode<A> | undefined = undefined

  constructor(value: A, previous: ListNode<A> | undefined) {
    this.value = value
    this.previous = previous
  }
}

/** A doubly linked list: a queue that any value can leave in constant time, as a cancelled waiter must. */
export class LinkedList<A> {
  size = 0
  private head: ListNode<A> | undefined = undefined
  private tail: ListNode<A> | undefined = undefined

  get first(): A | undefined {
    return this.head?.value
  }

  get last(): A | undefined {
    return this.tail?.value
  }

  join(value: A): ListNode<A> {
    const node = new ListNode(value, this.tail)
    if (this.tail) this.tail.next = node
    else this.head = node
    this.tail = node
    this.size++
    return node
  }

  joinFirst(value: A): ListNode<A> {
    const { head } = this
    if (head === undefined) return this.join(value)
    const node = new ListNode(value, undefined)
    node.next = head
    this.head = head.previous = node
    this.size++
    return node
  }

  /** A node may leave only once. */
  leave(node: ListNode<A>): void {
    const { previous, next } = node
    // Otherwise one node that has grown old would keep all that came after it from being collected young.
    node.previous = node.next = undefined
    if (previous) previous.next = next
    else this.head = next
    if (next) next.previous = previous
    else this.tail = previous
    this.size--
  }

  toArray(): Array<A> {
    const values: Array<A> = []
    for (let node = this.head; node; node = node.next) values.push(node.value)
    return values
  }
}
