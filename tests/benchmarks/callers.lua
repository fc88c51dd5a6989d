-- Follows check.lua: each request has a new message id, and the next of $CALLERS callers.
local sent, callers, name = 0, tonumber(os.getenv("CALLERS")), os.getenv("NAME")

function request()
  sent = sent + 1
  local caller = name .. sent % callers
  if callers > 1 then
    wrk.headers["X-Caller"] = caller
  end
  local context = caller .. "-" .. math.floor(sent / callers / 5)
  local body = wrk.body:gsub("UNIQUE", name .. sent):gsub("CONTEXT", context)
  return wrk.format(nil, nil, nil, body)
end
