-- Ends the lease and replaces the record, or removes it, if the lease still stands.
local entry, lease = KEYS[1], KEYS[2]
local token, life, id, value, stamps = unpack(ARGV)

if redis.call('HGET', lease, 'token') ~= token then
  return 0
end
redis.call('DEL', entry, lease)
if life then
  redis.call('HSET', entry, 'id', id, 'value', value, 'stamps', stamps)
  redis.call('PEXPIRE', entry, life)
end
return 1
