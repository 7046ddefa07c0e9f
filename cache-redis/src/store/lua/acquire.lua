-- Returns the record, a lease, or how long to wait and for whom. Redis then tracks the
-- entry, and the lease if there is one.
local entry, lease = KEYS[1], KEYS[2]
local token, length, hold, rejected, obsolete, steals, stamps = unpack(ARGV)

if steals == '1' then
  redis.call('DEL', entry, lease)
end

if redis.call('EXISTS', entry) == 1 then
  -- A key of another type or shape is returned as a record that does not decode.
  local fields = redis.pcall('HMGET', entry, 'id', 'value', 'stamps', 'server')
  local id = fields[1]
  if not id or #id ~= 16 or id:find('[^0-9a-f]') then
    id = string.rep('0', 16)
  end
  if id ~= rejected then
    -- Before 7.2, reading the entry has tracked the lease too.
    if (redis.REDIS_VERSION_NUM or 0) < 0x070200 then
      untrack_if_missing(lease)
    end
    return {'hit', 0, id, fields[2] or '', fields[3] or '', fields[4] or ''}
  end
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
-- The time keeps a request that is sent twice from restoring a series that was revoked in between.
local series, pushes = token .. time[1] .. time[2], 0
local holder = {}
-- The caller is told how many pushes the grant causes, so it knows that a further one is somebody
-- else's. A lease that has been read causes one. Before 7.2, reading the entry may have tracked it.
if (redis.REDIS_VERSION_NUM or 0) < 0x070200 or redis.pcall('HSETNX', lease, 'series', series) ~= 1 then
  holder, pushes = redis.pcall('HMGET', lease, 'token', 'until', 'alive', 'stamps', 'series'), 1
end
local is_short = not holder[5] or redis.call('PTTL', lease) < tonumber(length)
if holder[1] == token then
  series = holder[5]
  redis.call('HSET', lease, 'stamps', stamps)
else
  local wait = math.min(tonumber(holder[2]) or 0, tonumber(holder[3]) or 0) - now
  if wait > 0 and holder[1] ~= obsolete then
    return {'wait', wait, holder[1] or '', '', holder[4] or '', ''}
  end
  if holder.err then
    redis.call('DEL', lease)
  end
  -- A takeover joins the series, so the slow load can still commit.
  local takes_over = holder[5] and holder[1] ~= obsolete
  series = takes_over and holder[5] or series
  redis.call('HSET', lease, 'series', series, 'takeover', takes_over and '1' or '0',
    'token', token, 'until', now + hold, 'alive', now + length, 'stamps', stamps)
  if is_short then
    redis.call('PEXPIRE', lease, length)
  end
end
-- A write ends the tracking of its key.
redis.call('EXISTS', lease)
return {series, pushes}
