-- Answers whether the lease still stands. Given a length, renews it; a length of 0 releases it.
local lease, token, length = KEYS[1], ARGV[1], ARGV[2]

if redis.call('HGET', lease, 'token') ~= token then
  return 0
end
if length then
  redis.call('PEXPIRE', lease, length)
  -- A write ends the tracking of its key.
  redis.call('EXISTS', lease)
end
return 1
