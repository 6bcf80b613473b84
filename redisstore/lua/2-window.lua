-- Sliding and fixed windows, quotas and penalties. The value is the state alone,
-- with counts of four bytes where they fit.

local function load_window(key, text)
  if not text then
    return counter(key, 0, 0, 0, 0)
  end
  local layout = #text == 24 and '<dI4I4d' or #text == 32 and '<dddd'
  return layout and counter(key, unpack_fields(layout, text))
end

local function save_window(c, ttl)
  local layout = c.used < 2 ^ 32 and c.part < 2 ^ 32 and '<dI4I4d' or '<dddd'
  call('SET', c.key, pack(layout, c.at, c.used, c.part, c.mark), 'PX', ttl)
end

local function advance_window(c, r)
  c.at = max(c.at, r.now)
  if c.at >= c.mark then
    local window_end = c.at - c.at % r.window + r.window
    c.part = r.kind == 1 and window_end == c.mark + r.window and c.used or 0
    c.used, c.mark = 0, window_end
  end
  return true
end

local function refund_window(c, r, amount)
  if r.mark == c.mark then
    c.used = max(0, c.used - amount)
  elseif r.mark == c.mark - r.window then
    c.part = max(0, c.part - amount)
  end
end

local function time_to_end(c)
  return c.used > 0 and c.mark - c.at or 0
end

local function window_kind(advance, room, wait, recovery)
  return {
    load = load_window, save = save_window, refund = refund_window, charge = nothing,
    advance = advance, room = room, wait = wait, recovery = recovery,
  }
end

local function sliding_room(c, r)
  return r.size - c.used - (c.part > 0 and mul_div(c.part, c.mark - c.at, r.window - 1, r.window) or 0)
end

local function sliding_wait(c, r, cost)
  local target, left = r.size - cost, c.mark - c.at
  if c.used <= target then
    return left - mul_div(target - c.used, r.window, 0, c.part)
  end
  return left + r.window - mul_div(target, r.window, 0, c.used)
end

local function sliding_recovery(c, r)
  return c.used > 0 and c.mark - c.at + r.window or c.part > 0 and c.mark - c.at or 0
end

-- Only Go knows time zones, so it sends the ends of the periods around its own time.
local function advance_quota(c, r)
  c.at = max(c.at, r.now)
  if c.at < c.mark and c.used > 0 then
    return true
  end
  local from, first, second, third = unpack_fields('<dddd', r.text, r.calendar_at)
  if c.at < from or c.at >= third then
    return false
  end
  c.used, c.mark = 0, c.at < first and first or c.at < second and second or third
  return true
end

local function advance_penalty(c, r)
  c.at = max(c.at, r.now)
  if c.at >= c.mark then
    c.used = 0
  end
  return true
end

local function penalty_room(c)
  return 0 - c.used
end

kinds[1] = window_kind(advance_window, sliding_room, sliding_wait, sliding_recovery)
kinds[4] = window_kind(advance_window, plain_room, time_to_end, time_to_end)
kinds[6] = window_kind(advance_quota, plain_room, time_to_end, time_to_end)
kinds[8] = window_kind(advance_penalty, penalty_room, time_to_end, time_to_end)
