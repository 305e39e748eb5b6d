/** A caller's giving up on a call. It stands in for an AbortSignal, which costs a tenth of a whole tool call. */
export class Cancellation {
  cancelled = false;
  /** One listener: whatever the call is waiting on. */
  onCancel: (() => void) | undefined;

  cancel(): void {
    this.cancelled = true;
    this.onCancel?.();
  }
}
