-- For wrk. Its arguments: the longest pause between requests in ms, then the paths to ask for.
local pause, paths = 0, {}

function init(arguments)
   pause = tonumber(arguments[1])
   paths = {unpack(arguments, 2)}
end

function request()
   return wrk.format("GET", paths[math.random(#paths)])
end

function delay()
   return math.random(0, pause)
end

function done(summary, latency)
   io.write(string.format('{"requests": %d, "errors": %d, "p99_us": %d}\n', summary.requests,
                          summary.errors.status, latency:percentile(99)))
end
