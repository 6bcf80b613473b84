-- Adds some of an instance's seconds to the fleet's, each at most once. It keeps to the commands
-- that the documented ACL has, which HINCRBY is not among.
--
-- KEYS  one that only picks the server; the hash of revisions; the latest second of this instance's
--       that was added; and a hash for each second
-- ARGV  how many seconds all this is kept; how many callers a second takes; the first second of this
--       instance's after those that it knows were added; and for each second,
--       its number at the instance, its number in the fleet, and these three lists:
--       the figures that are always added, and for each ranking the name of its slack and then its other callers.
--       A list is its length, and then names and numbers in turn.
-- Returns the first second after those that were added. If that is before the one in ARGV, data was lost and nothing
-- is added, since a later second would shut out the lost ones.

local revisions, mark, kept, room = KEYS[2], KEYS[3], tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local expiry = string.format('%d', (time[1] + kept) * 1000)
local added = tonumber(redis.call('GET', mark)) or -1
if added + 1 < tonumber(ARGV[3]) then return added + 1 end

local at = 3
local function take()
  at = at + 1
  return ARGV[at]
end

local function list()
  local items = {}
  for i = 1, tonumber(take()) do
    items[i] = { name = take(), n = tonumber(take()) }
  end
  return items
end

local function add(key, name, n)
  local sum = (tonumber(redis.call('HGET', key, name)) or 0) + n
  redis.call('HSET', key, name, string.format('%d', sum))
  return sum
end

-- Once a second is full, the commonest caller that finds no place in it adds to the slack.
local function rank(key, slack, callers)
  local taken, missed = tonumber(redis.call('HGET', key, 'callers')) or 0, 0
  local before = taken
  for _, caller in ipairs(callers) do
    if taken < room then
      if add(key, caller.name, caller.n) == caller.n then taken = taken + 1 end
    elseif redis.call('HGET', key, caller.name) then
      add(key, caller.name, caller.n)
    else
      missed = math.max(missed, caller.n)
    end
  end
  if taken > before then add(key, 'callers', taken - before) end
  if missed > 0 then add(key, slack, missed) end
end

for i = 4, #KEYS do
  local key, own, second = KEYS[i], take(), take()
  local always = list()
  local refused_slack, refused = take(), list()
  local warned_slack, warned = take(), list()
  if tonumber(own) > added then
    redis.call('SET', mark, own) -- first, since only the first write fails on a full server
    added = tonumber(own)
    for _, figure in ipairs(always) do add(key, figure.name, figure.n) end
    rank(key, refused_slack, refused)
    rank(key, warned_slack, warned)
    -- The count starts again after a loss, so the time keeps a revision from repeating.
    local revision = add(key, 'revision', 1) .. ' ' .. time[1] .. ' ' .. time[2]
    redis.call('HSET', revisions, string.format('%d', second % kept), second .. ' ' .. revision)
    redis.call('PEXPIREAT', key, expiry)
  end
end
redis.call('PEXPIREAT', mark, expiry)
redis.call('PEXPIREAT', revisions, expiry)
return added + 1
