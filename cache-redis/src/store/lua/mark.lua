#!lua flags=allow-oom
-- Counts a mark_stale, and keeps the times of the last eight. A tag with no key has no records.
local tag, time = KEYS[1], ARGV[1]

if redis.pcall('HEXISTS', tag, 'token') == 1 then
  redis.call('HSET', tag, redis.call('HINCRBY', tag, 'marks', 1) % 8, time)
end
