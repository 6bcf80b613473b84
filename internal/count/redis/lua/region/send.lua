
local now = tonumber(ARGV[2]) < 0 and server_now or tonumber(ARGV[2])
local actions = {}

local function make_due(waiting, keys)
  local scored, stamp = {}, format('%d', now)
  for i = 1, #keys do
    scored[2 * i - 1], scored[2 * i] = stamp, keys[i]
  end
  call('ZADD', waiting, 'LT', unpack(scored))
end

-- Returns how many keys wait, and when the first is due.
local function backlog(waiting)
  local first = call('ZRANGE', waiting, '0', '0', 'WITHSCORES')
  return format('%d', first[1] and call('ZCARD', waiting) or 0), first[2] or '0'
end

-- Makes changes due to every peer, and drops the tallies that have expired.
-- Returns whether there is more to do, and each peer's backlog.
function actions.seal(most)
  local changed, keys, scored = call('ZRANGE', CHANGED, '0', format('%d', most - 1), 'WITHSCORES'), {}, {}
  for i = 1, #changed, 2 do
    keys[#keys + 1], scored[i], scored[i + 1] = changed[i], changed[i + 1], changed[i]
  end
  if #keys > 0 then
    call('ZADD', EXPIRIES, 'GT', unpack(scored))
    for i = 4, #KEYS do
      make_due(KEYS[i], keys)
    end
    call('ZREM', CHANGED, unpack(keys))
  end
  local more = #keys == tonumber(most)
  local expired = more and {} or call('ZRANGEBYSCORE', EXPIRIES, '0', format('%d', server_now), 'LIMIT', '0', most)
  if #expired > 0 then
    call('HDEL', TALLIES, unpack(expired))
    for i = 3, #KEYS do
      call('ZREM', KEYS[i], unpack(expired))
    end
  end
  local reply = { (more or #expired == tonumber(most)) and 'more' or '' }
  for i = 4, #KEYS do
    reply[#reply + 1], reply[#reply + 2] = backlog(KEYS[i])
  end
  return reply
end

-- Returns the peer's backlog as it is left, and then keys that are due, each with its message.
-- One that asks to be acknowledged is due again after a while, unless it has been by then.
function actions.read(most, peer, again_after, peers)
  local reply, again = { 0, 0 }, format('%d', now + again_after)
  for _, key in ipairs(call('ZRANGEBYSCORE', WAITING, '0', format('%d', now), 'LIMIT', '0', most)) do
    local t = load_tally(key)
    local r = t and row_of(t, peer)
    if t then
      reply[#reply + 1], reply[#reply + 2] = key, message_text(t, r, now, peers)
    end
    if t and awaits(t, r) then
      call('ZADD', WAITING, again, key)
    else
      call('ZREM', WAITING, key)
    end
  end
  reply[1], reply[2] = backlog(WAITING)
  return reply
end

-- Makes some of the tallies due to a peer that may know nothing. Returns the next cursor, and how many they were.
function actions.retell(most, peer, cursor)
  local page, keys = call('HSCAN', TALLIES, cursor, 'COUNT', most), {}
  for i = 1, #page[2], 2 do
    local t = load_tally(page[2][i])
    local r = t and row_of(t, peer)
    if t and (t.version > 0 or r.born > 0) then
      r.acked_version = -1
      set_row(t, r)
      save_tally(t)
      keys[#keys + 1] = t.key
    end
  end
  if #keys > 0 then
    make_due(WAITING, keys)
  end
  return { page[1], format('%d', #keys) }
end

-- Returns the name of each region and what it has charged to a quota in the running period.
function actions.parts(key, region)
  local t, reply, place = load_tally(key), {}, 1
  if t and t.period > now then
    reply = { region, format('%d', t.earlier + t.mine) }
    while place <= #t.rows do
      local r
      r, place = read_row(t.rows, place)
      reply[#reply + 1], reply[#reply + 2] = r.name, format('%d', r.period > now and r.earlier + r.part or 0)
    end
  end
  return reply
end

return actions[ARGV[1]](unpack(ARGV, 3))
