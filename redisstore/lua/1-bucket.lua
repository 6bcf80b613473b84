-- Token and leaky buckets. The value is the state and the numbers last applied.
-- The narrow form fits Redis's 48-byte allocation for short strings.

local NARROW, NARROW_BYTES = '<dI2I4i4I4I4I2', 28
local WIDE, WIDE_BYTES = '<ddddddd', 56

local function load_bucket(key, text)
  local at, used, part, age, amount, window, size = 0, 0, 0, 0, 1, 1, 0
  if text then
    local layout = #text == NARROW_BYTES and NARROW or #text == WIDE_BYTES and WIDE
    if not layout then
      return nil
    end
    at, used, part, age, amount, window, size = unpack_fields(layout, text)
  end
  if at >= 0 and at < 2 ^ 53 and used >= 0 and used <= MAX_USED and amount >= 1 and part < window then
    return {
      key = key, at = at, used = used, part = part, mark = at - age, recipe = false, dirty = false,
      amount = amount, window = window, size = size,
    }
  end
end

local function save_bucket(c, ttl)
  local age = c.at - c.mark
  local narrow = c.used < 2 ^ 16 and c.size < 2 ^ 16 and c.amount < 2 ^ 32 and c.window < 2 ^ 32
    and age < 2 ^ 31 and age > -2 ^ 31
  call('SET', c.key, pack(narrow and NARROW or WIDE, c.at, c.used, c.part, age, c.amount, c.window, c.size), 'PX', ttl)
end

local function advance_bucket(c, r)
  if r.now > c.at then
    if c.used > 0 then
      local earned, part = mul_div(r.now - c.at, c.amount, c.part, c.window)
      if earned >= c.used then
        c.used, c.part = 0, 0
      else
        c.used, c.part = c.used - earned, part
      end
    end
    c.at = r.now
  end
  if c.amount == r.amount and c.window == r.window and c.size == r.size then
    return true
  end
  if c.used > 0 then
    if r.settles then
      return true
    elseif c.used > r.size then
      c.used, c.part = r.size, 0
    else
      c.part = mul_div(c.part, r.window, 0, c.window)
    end
    c.dirty = true -- even on a refusal: the old rate and TTL must not stay
  end
  c.amount, c.window, c.size = r.amount, r.window, r.size
  return true
end

local function time_to_drain(c, target)
  return (mul_div(c.used - target - 1, c.window, c.window - c.part + c.amount - 1, c.amount))
end

local function bucket_recovery(c)
  return c.used > 0 and time_to_drain(c, 0) or 0
end

local function refund_bucket(c, r, amount)
  if r.mark == c.mark then
    c.used = max(0, c.used - amount)
    if c.used == 0 then
      c.part = 0
    end
  end
end

kinds[2] = { -- token bucket
  load = load_bucket, save = save_bucket, advance = advance_bucket, recovery = bucket_recovery,
  refund = refund_bucket, room = plain_room,
  wait = function(c, r, cost)
    return time_to_drain(c, r.size - cost)
  end,
  charge = function(c)
    if c.used == 0 then
      next_mark(c)
    end
  end,
}

kinds[5] = { -- leaky bucket
  load = load_bucket, save = save_bucket, advance = advance_bucket, recovery = bucket_recovery,
  refund = refund_bucket, charge = next_mark,
  room = function(c, r)
    return r.size - c.used + (c.part + r.slack >= r.window and 1 or 0)
  end,
  wait = function(c, r)
    return time_to_drain(c, 0) - r.max_wait
  end,
}
