// Reading server-sent events. The browser's EventSource can neither POST nor send a token.

/** The events in a response's body, each as `{id, data}`. Heartbeats are left out. */
export async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  let id = null;
  let data = [];
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines) {
      if (line.startsWith("id: ")) id = line.slice("id: ".length);
      if (line.startsWith("data: ")) data.push(line.slice("data: ".length));
      if (line === "" && data.length) {
        yield { id, data: data.join("\n") };
        id = null;
        data = [];
      }
    }
  }
}
