-- Answers with a tag's state, making sure that its key exists and outlives a record.
-- Given an index and an entry, also notes that the entry has the tag.
local tag, index = KEYS[1], KEYS[2]
local token, life, extends, entry = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1', ARGV[4]
local MINUTE = 60000

-- Before any read, which would track the missing key and have its creation pushed.
local created = redis.pcall('HSETNX', tag, 'token', token)
if type(created) == 'table' and redis.call('TYPE', tag).ok ~= 'hash' then
  -- The server is full and the key missing, or the key holds something else.
  if not created.err:find('WRONGTYPE') then
    return created
  end
  redis.call('DEL', tag)
  created = redis.call('HSETNX', tag, 'token', token)
end

-- Any write, a new expiry too, makes every process read the tag's entries again. So the key gets
-- time to spare, and twice as much whenever that runs out.
if created == 1 or (extends and redis.call('PTTL', tag) < life) then
  local last = created ~= 1 and tonumber(redis.call('HGET', tag, 'spare')) or 5 * MINUTE
  local spare = math.max(life, math.min(2 * last, 1440 * MINUTE))
  redis.call('HSET', tag, 'spare', spare)
  redis.call('PEXPIRE', tag, life + spare)
end

if index then
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  -- The minute covers the time until the entry is written. The score always rises, so that an
  -- erase can tell that the entry has been written again.
  local expiry = math.max(now + life + MINUTE, (tonumber(redis.call('ZSCORE', index, entry)) or 0) + 1)
  redis.call('ZADD', index, expiry, entry)
  redis.call('ZREMRANGEBYSCORE', index, '-inf', now)
  if redis.call('PTTL', index) < expiry - now then
    redis.call('PEXPIREAT', index, expiry)
  end
end

return redis.call('HMGET', tag, 'token', 'marks', '0', '1', '2', '3', '4', '5', '6', '7')
