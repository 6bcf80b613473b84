// Asks Weir about one request: node check.mjs [API_KEY]

// Returns Weir's status, headers and body. Unless the status is 200, send all three to your caller.
async function check(request) {
  const answer = await fetch("http://127.0.0.1:8080/v1/check", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(10_000),
  });
  return { status: answer.status, headers: answer.headers, body: await answer.json() };
}

const sent = { "X-API-Key": process.argv[2] };
const { status, headers, body } = await check({ method: "GET", path: "/search", ip: "192.0.2.1", headers: sent });
if (status === 200) {
  console.log(`allowed: ${headers.get("X-RateLimit-Remaining")} left`);
} else {
  console.log(`refused with ${status}: ${body.detail}`);
}
