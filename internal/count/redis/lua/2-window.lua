
-- Fixed windows, quotas and penalties. The value is the state alone,
-- with counts of four bytes where they fit. A quota's least count, its rule's
-- Floor, comes in p.slack, which is 0 for the other two.
local function windows(kind)
  local NARROW, WIDE = '<dI4I4d', '<dddd'

  local function load(c, text)
    if not text then
      return set_state(c, 0, 0, 0, 0)
    end
    local layout = #text == 24 and NARROW or #text == 32 and WIDE
    return layout and set_state(c, unpack_fields(layout, text))
  end

  local function save(c, expiry)
    local layout = c.used < 2 ^ 32 and c.part < 2 ^ 32 and NARROW or WIDE
    call('SET', c.key, pack(layout, c.at, c.used, c.part, c.mark), 'PXAT', expiry)
  end

  -- A mark is the end of its window plus the number of resets, as in package algo.
  local function resets(mark, p)
    return kind == PENALTY and 0 or mark % (kind == QUOTA and 1e6 or p.window)
  end

  local function advance_quota(c, p, at)
    local count = resets(c.mark, p)
    local running, writes = at < c.mark - count, p.verb ~= PEEK
    -- Only Go knows time zones, so the parameters end with the periods around Go's time.
    local shortest, from, first, second, third = unpack_fields('<ddddd', p.text, #p.text - 39)
    if not running or c.used == 0 then
      if at < from or at >= third then
        return false
      end
      local ends, following = third, third
      if at < first then
        ends, following = first, second
      elseif at < second then
        ends = second
      end
      -- A new start day or zone makes one period long, and never short.
      local ended = c.mark - count
      if running and shortest > 0 and ended == following or not running and c.used > 0 and ends - ended < shortest then
        ends = following
      end
      if not running then
        c.used, count = 0, 0
      end
      c.mark = ends + count
    end
    if c.used < p.slack then
      c.used, c.dirty = p.slack, c.dirty or writes
    end
    c.at = at
    return true
  end

  local function advance(c, p)
    local at = p.now > c.at and p.now or c.at
    if kind == QUOTA then
      return advance_quota(c, p, at)
    end
    c.at = at
    if at >= c.mark and kind == PENALTY then
      c.used = 0
    elseif at >= c.mark - resets(c.mark, p) then
      c.used, c.mark = 0, at - at % p.window + p.window
    end
    return true
  end

  local function room(c, p)
    return (kind == PENALTY and 0 or p.size) - c.used
  end

  local function recovery(c, p)
    -- Even when empty, these two stay for as long as an instance may remember more, or that one would put it back.
    if kind == QUOTA then
      local shortest = unpack_fields('<d', p.text, #p.text - 39) -- the next period must know when this one ended
      return c.mark - c.at + shortest
    elseif kind == PENALTY then
      return c.used > 0 and c.mark - c.at or p.window
    end
    return (c.used > 0 or resets(c.mark, p) > 0) and c.mark - c.at or 0
  end

  local function refund(c, p, amount)
    if p.mark == c.mark then
      c.used = math.max(p.slack, c.used - amount)
    end
  end

  local function force(c, p)
    if kind == PENALTY then
      if p.mark > c.at and (c.used == 0 or p.mark > c.mark) then
        c.used, c.mark = 1, p.mark
      end
    elseif p.mark > c.at and (p.cost > 0 or resets(p.mark, p) == resets(c.mark, p)) then
      c.used = math.max(p.slack, within_bounds(c.used + p.cost))
    end
  end

  local function reset(c, p)
    c.used = 0
    c.mark = c.mark - resets(c.mark, p) + resets(c.mark + 1, p)
    return true
  end

  return {
    load = load, save = save, advance = advance, room = room, recovery = recovery, refund = refund, force = force,
    reset = reset,
  }
end
