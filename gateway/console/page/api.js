// Calls to the server. Paths are relative, so that a proxy may put it under a prefix.

export const key = {
  get: () => sessionStorage.getItem("key") ?? "",
  set: (text) => sessionStorage.setItem("key", text),
};

async function call(route, name, options = {}) {
  const headers = { ...options.headers, ...(key.get() && { Authorization: `Bearer ${key.get()}` }) };
  const reply = await fetch(`console/api/${route}?${new URLSearchParams({ name })}`, { ...options, headers });
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => ({}));
  throw Object.assign(new Error(body.error ?? `the server answered ${reply.status}`), { status: reply.status });
}

export const get = async (route, name) => (await call(route, name, { signal: AbortSignal.timeout(10_000) })).json();

// attempt runs a request, gives each streamed piece to onPiece, and returns the last event.
export async function attempt(name, options, onPiece) {
  const reply = await call("try", name, { method: "POST", ...options });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { done, value } = await reader.read();
    if (done) throw new Error("the connection ended before the answer did");
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const data = JSON.parse(event.slice(event.indexOf("data: ") + "data: ".length));
      if (event.startsWith("event: done")) return data;
      onPiece(data);
    }
  }
}
