-- Sliding logs and slots. The key is a sorted set: each entry is its mark and
-- cost, scored by its expiry, and the state is one more member, scored -1.

local function load_entries(key)
  local found = pcall_redis('ZRANGEBYSCORE', key, '-1', '-1')
  if found.err then
    return nil
  elseif #found == 0 then
    return counter(key, 0, 0, 0, 0)
  end
  return #found[1] == 32 and counter(key, unpack_fields('<dddd', found[1]))
end

local function save_entries(c, ttl)
  call('ZREMRANGEBYSCORE', c.key, '-1', '-1')
  call('ZADD', c.key, '-1', pack('<dddd', c.at, c.used, c.part, c.mark))
  call('PEXPIRE', c.key, ttl)
end

local function cost_of(member)
  return (unpack_fields('<d', member, 9))
end

local function advance_entries(c, r)
  c.at = max(c.at, r.now)
  if c.used > 0 then
    local at = format('%d', c.at)
    local expired = call('ZRANGEBYSCORE', c.key, '0', at)
    if #expired > 0 then
      call('ZREMRANGEBYSCORE', c.key, '0', at)
      for i = 1, #expired do
        c.used = c.used - cost_of(expired[i])
      end
      c.dirty = true
    end
  end
  return true
end

local function charge_entry(c, r, cost)
  local expires = c.at + (r.kind == 3 and r.window or r.lease)
  next_mark(c)
  call('ZADD', c.key, format('%d', expires), pack('<dd', c.mark, cost))
  c.part = c.used > 0 and max(c.part, expires) or expires
end

local function note_last_expiry(c)
  if c.used > 0 then
    c.part = tonumber(call('ZRANGE', c.key, '-1', '-1', 'WITHSCORES')[2])
  end
end

local function refund_entry(c, r, amount)
  local member = pack('<dd', r.mark, r.charged)
  local expires = call('ZSCORE', c.key, member)
  if expires then
    call('ZREM', c.key, member)
    if amount < r.charged then
      call('ZADD', c.key, expires, pack('<dd', r.mark, r.charged - amount))
    end
    c.used = c.used - amount
    note_last_expiry(c)
  end
end

local function renew(c, r)
  local member = pack('<dd', r.mark, r.charged)
  if not call('ZSCORE', c.key, member) then
    return false
  end
  call('ZADD', c.key, format('%d', c.at + r.lease), member)
  note_last_expiry(c)
  c.dirty = true
  return true
end

local function time_to_expire(c, r, cost)
  local target = r.size - cost
  local left, found = c.used - target, nil
  if target < left then
    left = target + 1
    found = call('ZREVRANGEBYSCORE', c.key, '+inf', '0', 'WITHSCORES', 'LIMIT', '0', format('%d', left))
  else
    found = call('ZRANGEBYSCORE', c.key, '0', '+inf', 'WITHSCORES', 'LIMIT', '0', format('%d', left))
  end
  for i = 1, #found, 2 do
    left = left - cost_of(found[i])
    if left <= 0 then
      return tonumber(found[i + 1]) - c.at
    end
  end
  return r.window -- only if something else has removed entries
end

local function entries_kind(wait)
  return {
    load = load_entries, save = save_entries, advance = advance_entries, room = plain_room,
    charge = charge_entry, refund = refund_entry, wait = wait,
    recovery = function(c)
      return c.used > 0 and c.part - c.at or 0
    end,
  }
end

kinds[3] = entries_kind(time_to_expire)
kinds[7] = entries_kind(function()
  return ESTIMATE
end)
