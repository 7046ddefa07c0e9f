-- Returns a tag's state, or nothing if it has no key and is only being checked.
-- Given an index, and entries with their lives, also notes that the entries have the tag.
local tag, index = KEYS[1], KEYS[2]
local server = table.remove(ARGV)
local action, token, life = ARGV[1], ARGV[2], tonumber(ARGV[3])
local MINUTE = 60000

-- Writes find out whether the key exists, and whose it is. A read would track it, and its creation
-- or replacement would then be pushed, and revoke the very load that caused it.

-- Marks the key as this server's. Returns false if it has come from another, which may have deleted
-- it since. A key without a mark is from a release that makes none.
local function claim()
  local added = server == '' and 0 or redis.pcall('HSETNX', tag, server, '')
  if type(added) == 'table' then
    return redis.call('HEXISTS', tag, server) == 1 or redis.call('HEXISTS', tag, 'server') == 0
  end
  return added == 0 or redis.call('HSETNX', tag, 'server', server) == 1
end

local created = redis.pcall('HSETNX', tag, 'token', token)
local is_hash = type(created) ~= 'table' or redis.call('TYPE', tag).ok == 'hash'
if not is_hash or not claim() then
  -- The key holds something else or is distrusted, or it is missing and the server is full.
  local deleted = redis.call('DEL', tag)
  if action == 'check' then
    return {}
  elseif deleted == 0 then
    return created
  end
  created = redis.call('HSETNX', tag, 'token', token)
  claim()
end
if created == 1 and action == 'check' then
  redis.call('DEL', tag)
  return {}
end

-- Any write, even a new expiry, makes other processes read the tag's entries again. So the key gets
-- time to spare, and twice as much whenever that runs out. An extension always causes one push.
if created == 1 or action == 'extend' then
  local left = created ~= 1 and redis.call('PTTL', tag) or 0
  local last = created ~= 1 and tonumber(redis.call('HGET', tag, 'spare')) or 5 * MINUTE
  local spare = math.max(life, math.min(2 * last, 1440 * MINUTE))
  redis.call('HSET', tag, 'spare', spare)
  redis.call('PEXPIRE', tag, math.max(left, life + spare))
end

if index then
  add_to_index(index, ARGV, 4)
end

local state = redis.call('HMGET', tag, 'token', 'marks')
table.insert(state, 2, redis.call('PTTL', tag))
if state[3] then
  return {state, redis.call('HMGET', tag, '0', '1', '2', '3', '4', '5', '6', '7')}
end
return {state}
