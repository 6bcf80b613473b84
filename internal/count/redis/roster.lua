-- Notes that an instance is alive, and returns what is known of the others.
--
-- KEYS[1]  a sorted set, scored by Redis's time: each instance's latest heartbeat under
--          its id, and under id.."+" the latest at which it owed this server nothing
-- ARGV     the id; "owing", "leaving", "checking", which writes nothing, or a time at which it owed
--          nothing; and the time of its previous heartbeat, or 0
-- Returns  Redis's time, and then the set. If the previous heartbeat is gone, Redis has lost
--          data: then nothing is written, and the time is "lost".

local id, state, previous = ARGV[1], ARGV[2], tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local stamp, hour = string.format('%d', now), 3600e6

if state == 'leaving' then
  redis.call('ZREM', KEYS[1], id, id .. '+')
  return { stamp }
end
if now - previous < hour and tonumber(redis.call('ZSCORE', KEYS[1], id) or 0) < previous then
  return { 'lost' }
elseif state == 'checking' then
  return { stamp }
end
redis.call('ZADD', KEYS[1], stamp, id) -- first, since only the first write fails on a full server
if state ~= 'owing' then
  redis.call('ZADD', KEYS[1], string.format('%d', math.min(now, tonumber(state))), id .. '+')
end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '0', string.format('%d', now - hour))
redis.call('PEXPIREAT', KEYS[1], string.format('%d', (now + hour) / 1000))
local reply = redis.call('ZRANGE', KEYS[1], '0', '-1', 'WITHSCORES')
table.insert(reply, 1, stamp)
return reply
