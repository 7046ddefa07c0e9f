-- Notes that entries have a tag. They are in `args` from `first` on, each followed by its life.
-- It only writes: a read would track the index, and the next entry would then be pushed.
local function add_to_index(index, args, first)
  local MINUTE = 60000
  local time = redis.call('TIME')
  local now, latest = time[1] * 1000 + math.floor(time[2] / 1000), 0
  for at = first, #args, 2 do
    -- The minute covers the time until the entry is written.
    local expiry = now + args[at + 1] + MINUTE
    local raised = redis.pcall('ZADD', index, 'GT', 'CH', expiry, args[at])
    if type(raised) == 'table' then
      if raised.err:find('WRONGTYPE') then
        redis.call('DEL', index)
      end
      -- Any other error comes again, and ends the script.
      raised = redis.call('ZADD', index, 'GT', 'CH', expiry, args[at])
    end
    -- The score always rises, so that an erase can tell that the entry has been written again.
    if raised == 0 then
      expiry = tonumber(redis.call('ZINCRBY', index, 1, args[at]))
    end
    latest = math.max(latest, expiry)
  end
  redis.call('ZREMRANGEBYSCORE', index, '-inf', now)
  if redis.call('PEXPIREAT', index, latest, 'GT') == 0 then
    redis.call('PEXPIREAT', index, latest, 'NX')
  end
end

