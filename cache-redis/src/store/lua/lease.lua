#!lua flags=allow-oom
-- Answers whether the lease still stands. Given a length, renews it; a length of 0 releases it.
-- Given stamps too, notes them. It adds no key, and a full server must still release leases.
local lease, token, length, stamps = KEYS[1], unpack(ARGV)

if redis.call('HGET', lease, 'token') ~= token then
  return 0
end
if stamps then
  redis.call('HSET', lease, 'stamps', stamps)
end
if length then
  redis.call('PEXPIRE', lease, length)
  -- A write ends the tracking of its key.
  redis.call('EXISTS', lease)
end
return 1
