#!lua flags=allow-oom
-- The last 1,024 selected tags, for loads that learn their tags only from the value. It is bounded,
-- and a full server must still take invalidations.
local log, action = KEYS[1], ARGV[1]
local SIZE, DAY = 1024, 86400000

local state = redis.pcall('HMGET', log, 'token', 'count')
local token, count = state[1], tonumber(state[2]) or 0

if action == 'position' then
  if not token then
    token, count = ARGV[2], 0
    redis.call('DEL', log)
    redis.call('HSET', log, 'token', token)
  end
  if redis.call('PTTL', log) < DAY / 2 then
    redis.call('PEXPIRE', log, DAY)
  end
  return {token, count}
elseif action == 'append' then
  -- Without a log, every check fails anyway.
  if token then
    redis.call('HSET', log, 'count', count + 1, (count + 1) % SIZE, ARGV[2])
  end
else
  -- Answers, for each tag, 1 if it may have been selected since the position.
  local since, logged, answers = tonumber(ARGV[3]), {}, {}
  local forgotten = token ~= ARGV[2] or count < since or count - since > SIZE
  if not forgotten then
    for at = since + 1, count do
      logged[redis.call('HGET', log, at % SIZE)] = true
    end
  end
  for at = 4, #ARGV do
    answers[at - 3] = (forgotten or logged[ARGV[at]]) and 1 or 0
  end
  return answers
end
