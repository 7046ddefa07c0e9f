-- Ends a series of leases and replaces the record, or removes it, if the series is still valid.
-- Further keys are the record's tags and then their indexes. Further arguments are the entry's name
-- in an index, and each tag's token and marks. If a tag has changed, it does nothing and returns nil.
local entry, lease = KEYS[1], KEYS[2]
local server = table.remove(ARGV)
local series, granted_by, life, id, value, stamps, member = unpack(ARGV, 1, 7)

if redis.call('HGET', lease, 'series') ~= series then
  untrack_if_missing(lease)
  return 0
end
-- The lease has come from another server, which may have revoked it since.
if granted_by ~= server then
  redis.call('DEL', lease)
  return 0
end
if not life then
  redis.call('DEL', entry, lease)
  return 1
end
if member then
  local tags = (#ARGV - 7) / 2
  for at = 1, tags do
    local now = redis.pcall('HMGET', KEYS[2 + at], 'token', 'marks')
    if now[1] ~= ARGV[6 + 2 * at] or (now[2] or '0') ~= ARGV[7 + 2 * at] then
      untrack_if_missing(KEYS[2 + at])
      return false
    end
  end
  for at = 3 + tags, #KEYS do
    add_to_index(KEYS[at], {member, life}, 1)
  end
end
-- With the first read the write causes one push, so the caller knows that a second is somebody
-- else's. The last read tracks the entry again, and before 7.2 the lease too.
redis.call('EXISTS', entry)
redis.call('DEL', entry, lease)
redis.call('HSET', entry, 'id', id, 'value', value, 'stamps', stamps, 'server', server)
redis.call('PEXPIRE', entry, life)
redis.call('EXISTS', entry)
if (redis.REDIS_VERSION_NUM or 0) < 0x070200 then
  untrack_if_missing(lease)
end
return 1
