-- A wrk script that numbers each request and checks each reply.
-- Arguments: the body, text that a reply must hold, the first number, and how many channels there are.
-- In the body, $N is the request's number and $C its channel's. A reply that holds #number# answers that request.
local threads = {}
function setup(thread) table.insert(threads, thread) end

local body, expected, n, channels, head
local unanswered = {}
wrong, firstWrong = 0, ""

function init(args)
  body, expected, n, channels = args[1], args[2], tonumber(args[3]), tonumber(args[4])
  wrk.method = body == "" and "GET" or "POST"
  head = wrk.format():sub(1, -3) .. "Content-Length: "
end

function request()
  n = n + 1
  local text = body:gsub("%$(%u)", { N = n, C = n % channels })
  if expected == "#$N#" then unanswered[n] = true end
  return head .. #text .. "\r\n\r\n" .. text
end

function response(status, headers, text)
  local right
  if expected == "#$N#" then
    local number = tonumber(text:match("#(%d+)#"))
    right = number and unanswered[number]
    if right then unanswered[number] = nil end
  else
    right = text:find(expected, 1, true)
  end
  if status == 200 and right then return end
  if wrong == 0 then firstWrong = status .. " " .. text:sub(1, 300) end
  wrong = wrong + 1
end

function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print("RESULT", summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), failed)
  print(threads[1]:get("firstWrong"))
end
