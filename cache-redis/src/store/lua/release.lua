#!lua flags=allow-oom
-- Ends a lease's hold on its key. The series stays for any load that it took over from.
local lease, token = KEYS[1], ARGV[1]

if redis.call('HGET', lease, 'token') ~= token then
  return
elseif redis.call('HGET', lease, 'takeover') == '1' then
  redis.call('HDEL', lease, 'token', 'until', 'alive', 'stamps')
else
  redis.call('DEL', lease)
end
