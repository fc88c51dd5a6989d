-- For wrk: post the file $BODY, and count the replies that have status 200 and hold $EXPECT.
local file = io.open(os.getenv("BODY"), "rb")
wrk.method, wrk.body = "POST", file:read("*a")
file:close()
local expected, threads = os.getenv("EXPECT"), {}
good, bad = 0, 0

function setup(thread)
  table.insert(threads, thread)
end

function response(status, headers, body)
  if status == 200 and body:find(expected, 1, true) and not body:find('"error"', 1, true) then
    good = good + 1
  else
    bad = bad + 1
  end
end

function done(summary)
  local thread = threads[1]
  print(string.format("RESULT %d %d %d", thread:get("good"), thread:get("bad"), summary.duration))
end
