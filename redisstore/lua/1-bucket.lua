
-- Token and leaky buckets. The value is the state and the numbers last applied.
-- Its narrow form, of 28 bytes, is the most that fits Redis's 48-byte allocation.
local function buckets(kind)
  local NARROW, WIDE = '<dI2I4i4I4I4I2', '<ddddddd'

  local function load(c, text)
    local at, used, part, age, amount, window, size = 0, 0, 0, 0, 1, 1, 0
    if text then
      local layout = #text == 28 and NARROW or #text == 56 and WIDE
      if not layout then
        return false
      end
      at, used, part, age, amount, window, size = unpack_fields(layout, text)
    end
    c.amount, c.window, c.size = amount, window, size
    return set_state(c, at, used, part, at - age) and amount >= 1 and part < window
  end

  local function save(c, expiry)
    local age = c.at - c.mark
    local narrow = c.size < 2 ^ 16 and c.used < 2 ^ 16 and c.amount < 2 ^ 32 and c.window < 2 ^ 32
      and age < 2 ^ 31 and age > -2 ^ 31
    local text = pack(narrow and NARROW or WIDE, c.at, c.used, c.part, age, c.amount, c.window, c.size)
    call('SET', c.key, text, 'PXAT', expiry)
  end

  local function advance(c, r)
    if r.now > c.at then
      local earned, part = mul_div(c.used > 0 and r.now - c.at or 0, c.amount, c.part, c.window)
      if earned >= c.used then
        c.at, c.used, c.part = r.now, 0, 0
      else
        c.at, c.used, c.part = r.now, c.used - earned, part
      end
    end
    if c.amount == r.amount and c.window == r.window and c.size == r.size then
      return true
    end
    if c.used > 0 then
      if r.verb == SETTLE then
        return true
      elseif c.used > r.size then
        c.used, c.part = r.size, 0
      else
        c.part = mul_div(c.part, r.window, 0, c.window)
      end
      c.dirty = true -- even on a refusal: the old rate and expiry must not stay
    end
    c.amount, c.window, c.size = r.amount, r.window, r.size
    return true
  end

  -- It only sets the expiry, whose margin is far more than a double's error.
  local function recovery(c)
    local time = c.used * c.window / c.amount - c.part / c.amount
    return time < FOREVER and time or FOREVER
  end

  local function refund(c, r, amount)
    if r.mark == c.mark and amount < c.used then
      c.used = c.used - amount
    elseif r.mark == c.mark then
      c.used, c.part = 0, 0
    end
  end

  local room, charge = plain_room, next_mark
  if kind == LEAKY then
    function room(c, r)
      return r.size - c.used + (c.part + r.slack >= r.window and 1 or 0)
    end
  else
    function charge(c)
      if c.used == 0 then
        next_mark(c)
      end
    end
  end

  return {
    load = load, save = save, advance = advance, room = room, recovery = recovery, charge = charge, refund = refund,
  }
end
