-- Notes an instance's status, and drops some of the instances that have long been silent.
--
-- KEYS     a sorted set of the instances by the time of their latest status, and the hash of those
-- ARGV     the time in milliseconds, or "" for Redis's; the id; its status; how many milliseconds
--          a status is kept; and how many instances are listed
-- Returns  the time

local seen, statuses, id, kept = KEYS[1], KEYS[2], ARGV[2], tonumber(ARGV[4])
local time = redis.call('TIME')
local real = time[1] * 1000 + math.floor(time[2] / 1000)
local now = tonumber(ARGV[1]) or real
local stamp = string.format('%d', now)

local last = ARGV[5] - 1
if redis.call('ZSCORE', seen, id) or #redis.call('ZRANGE', seen, last, last) == 0 then
  redis.call('ZADD', seen, stamp, id)
  redis.call('HSET', statuses, id, stamp .. ' ' .. ARGV[3])
end
for _, gone in ipairs(redis.call('ZRANGEBYSCORE', seen, '-inf', string.format('%d', now - kept), 'LIMIT', 0, 20)) do
  redis.call('ZREM', seen, gone)
  redis.call('HDEL', statuses, gone)
end
for _, key in ipairs(KEYS) do
  redis.call('PEXPIREAT', key, string.format('%d', real + kept))
end
return stamp
