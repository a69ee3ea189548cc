// Calls to the admin API. Each failure has a message that a person can act on.

/** @typedef {Record<string, any>} Answer An object of the admin API. */

/** An answer may wait for brokers that are in trouble. */
const TIMEOUT_MS = 60_000;
/** The health check waits for nothing. */
const HEALTH_TIMEOUT_MS = 3_000;

/**
 * @param {string} route
 * @param {Record<string, string | number>} query
 * @param {AbortSignal} cancel
 * @returns {Promise<Answer>} A failure has the `status` of the response, if there was one.
 */
export async function ask(route, query, cancel) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const { status, text } = await get(
    `v1/${route}?${new URLSearchParams(query)}`,
    TIMEOUT_MS,
    headers,
    cancel,
  );
  let answer;
  try {
    answer = JSON.parse(text);
  } catch {
    throw notFencepost(status);
  }
  if (status !== 200) {
    throw Object.assign(new Error(`The proxy says: ${answer.error}.`), { status });
  }
  return answer;
}

/** @returns {Promise<void>} It fails unless the proxy answers at once. */
export async function checkHealth() {
  const { status } = await get("healthz", HEALTH_TIMEOUT_MS);
  if (status !== 200) {
    throw notFencepost(status);
  }
}

/**
 * @param {string} url
 * @param {number} timeoutMs
 * @param {Record<string, string>} headers
 * @param {AbortSignal} [cancel]
 * @returns {Promise<{status: number, text: string}>}
 */
async function get(url, timeoutMs, headers = {}, cancel = undefined) {
  const timeout = AbortSignal.timeout(timeoutMs);
  const signal = cancel ? AbortSignal.any([timeout, cancel]) : timeout;
  try {
    const response = await fetch(url, { headers, signal });
    return { status: response.status, text: await response.text() };
  } catch {
    throw new Error(
      timeout.aborted
        ? `The proxy does not answer within ${timeoutMs / 1_000} s. It hangs, or the network to it is down.`
        : "The proxy does not answer. It has stopped, or the network to it is down.",
    );
  }
}

/**
 * @param {number} status
 * @returns {Error}
 */
function notFencepost(status) {
  return new Error(`The proxy does not answer. A server in front of it says HTTP ${status}.`);
}
