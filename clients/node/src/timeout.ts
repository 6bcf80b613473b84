const steps = 20;

/**
 * Is setTimeout, but counted in steps, and stopped with clearInterval. A handler that blocks the event loop uses up one
 * step, however long it takes, so Weir does not seem to be down.
 */
export function startTimeout(ms: number, onTimeout: () => void): NodeJS.Timeout {
  let left = steps;
  const timer = setInterval(() => {
    if (--left > 0) return;
    clearInterval(timer);
    onTimeout();
  }, Math.ceil(ms / steps));
  return timer;
}
