
-- Counting across regions: each algorithm is wrapped in one that keeps the counter's tally as well.

local min, max = math.min, math.max

-- A rate's charge that arrives later than this is not a debt, since by then its region keeps to a share.
local LATE = 1e6
-- How long a tally outlasts its counter, and how long a reset waits for a peer that is away.
local LINGER, KEEP_RESET = 60e6, 7 * 86400e6

-- The view is how many regions share and how many of those are silent, a number that stands for the
-- peers among them, the time or -1, and then those peers' names. For a peer's instance, that number is 0.
local regions, silent, members, view_now, first_name = unpack_fields('<dddd', VIEW)
view_now = view_now < 0 and server_now or view_now

local function touch(t, now)
  t.version, t.changed = max(t.version + 1, now), true
end

-- Starts this region's running total again.
local function begin_again(t, born)
  t.born, t.began, t.version, t.steps, t.total, t.mine = max(born, t.born + 1), 0, 0, '', 0, 0
  t.acked_version, t.acked_total = 0, 0
end

-- Finds the least that any peer has acknowledged. It never goes back, so a new peer holds up only what comes after it.
local function find_acked(t)
  local version, total, place = t.version, t.total, first_name
  while place <= #VIEW do
    local name
    name, place = unpack_fields('<s', VIEW, place)
    local r = row_of(t, name)
    local newer = r.under == t.born and r.acked_version > t.acked_version
    local acked = newer and r.acked_version or t.acked_version
    if acked < t.version then
      version, total = min(version, acked), min(total, newer and r.acked_total or t.acked_total)
    end
  end
  t.acked_version, t.acked_total, t.members = version, total, members
end

-- Adds a charge or a refund of this region's to the steps. Those that end within one span share a step.
local function add_step(t, now, amount, ends, span, floor)
  local steps, first = t.steps, floor or ends
  touch(t, now)
  t.total, t.mine, t.began = t.total + amount, t.mine + amount, t.began > 0 and t.began or now
  if steps ~= '' then
    local _, last_ends, _, last_first = unpack_fields(STEP, steps, #steps - STEP_BYTES + 1)
    if ends - ends % span == last_ends - last_ends % span and (not floor or floor == last_first) then
      steps, ends, first = steps:sub(1, -STEP_BYTES - 1), max(ends, last_ends), last_first
    end
  end
  -- One step that has ended stays, to say where the total stood.
  local ended = (t.kind == FIXED or t.kind == ANCHORED) and now - LATE or now
  while #steps >= MAX_STEPS * STEP_BYTES
    or #steps > STEP_BYTES and unpack_fields('<d', steps, STEP_BYTES + 9) <= ended do
    steps = steps:sub(STEP_BYTES + 1)
  end
  t.steps = steps .. pack(STEP, t.version, ends, t.total, first)
end

-- Returns what some peer has not acknowledged of this region's charges that still count.
local function unacknowledged(t, now)
  local from = t.acked_total
  for i = 1, #t.steps, STEP_BYTES do
    local version, ends, total = unpack_fields(STEP, t.steps, i)
    if ends > now then
      break
    elseif version > t.acked_version then
      from = total
    end
  end
  return max(0, t.total - from)
end

local function quota_end(c)
  return c.mark - c.mark % 1e6
end

local function begin_period(t)
  t.mine, t.earlier, t.covered, t.spare, t.known, t.basis = 0, 0, 0, 0, 0, 0
end

-- Returns what is left of an amount that a count which was put back may hold already.
local function uncovered(t, amount)
  local covered = max(0, min(amount, t.covered))
  t.covered = t.covered - covered
  return amount - covered
end

-- Brings this region's running total for a quota up to what it was at a later time, which a replica has missed.
local function catch_up(c, time, mine)
  local t = c.tally
  c.used = max(t.floor, within_bounds(c.used + mine - t.mine))
  add_step(t, time, mine - t.mine, quota_end(c), 1, t.floor)
end

-- Returns the time integral of a sliding window's count, from its last write until now.
local function held_until(c, now)
  local sum = (c.used - c.part) * max(0, min(c.mark, now) - c.at)
  for i = c.first, #c.older, 16 do
    local expires, held = unpack_fields('<dd', c.older, i)
    sum = sum + held * max(0, min(expires, now) - c.at)
  end
  return sum
end

-- Takes an amount from the newest charges of a sliding window or a log, whichever region made them.
local function refund_newest(inner, c, kind, amount)
  while amount > 0 and c.used > 0 do
    local used = c.used
    inner.force(c, { cost = -amount, mark = kind == LOG and c.part or c.mark })
    amount = c.used < used and amount - (used - c.used) or 0
  end
end

local function across_regions(inner, kind)
  local is_bucket, is_window = kind == TOKEN or kind == LEAKY, kind == FIXED or kind == ANCHORED

  local function window_end(c, p)
    return kind == ANCHORED and c.part or c.mark - c.mark % p.window
  end

  -- Notes a change that this region has made to the count.
  local function note(c, p, amount)
    local t, at = c.tally, c.at
    if amount == 0 then
      return
    elseif is_bucket then
      -- What was admitted within a share has been paid for, so it is late from the start.
      add_step(t, at, amount, (silent > 0 or p.verb == FORCE) and at - LATE or at + LATE, LATE / 10)
      t.owed = max(0, t.owed + amount)
    elseif kind == QUOTA then
      add_step(t, at, amount, quota_end(c), 1, t.floor)
    elseif is_window then
      add_step(t, at, amount, window_end(c, p), 1)
    else
      local ends = p.verb == FORCE and amount > 0 and min(p.mark, at + p.window) or at + p.window
      add_step(t, at, amount, ends, math.ceil(p.window / 16))
    end
  end

  -- Gives c its tally. What was counted without one becomes this region's to tell.
  local function attach(c, p)
    local found = load_tally(c.key)
    local t = found or new_tally(c.key, kind, c.used > 0 and c.at or p.now)
    c.tally = t
    if kind == QUOTA then
      if c.mark == 0 and t.known > 0 and t.period > p.now then
        set_state(c, t.at, t.known, 0, t.period) -- the counter alone was evicted
      elseif t.period <= c.at then
        begin_period(t)
      end
      t.period = quota_end(c)
      if c.used > t.known and t.period > p.now then
        t.earlier, t.known = t.earlier + c.used - t.known, c.used
        touch(t, p.now)
      end
    elseif not found and c.used > 0 and kind ~= PENALTY then
      local ends = is_bucket and c.at - LATE or is_window and window_end(c, p) or kind == LOG and c.part or c.mark
      add_step(t, c.at, c.used, ends, 1)
      t.acked_version, t.acked_total = t.version, t.total
    end
    if t.members ~= members and members > 0 then
      find_acked(t)
    end
    -- A peek writes nothing, and what puts a count back writes only if it was lost. The next change saves the tally.
    c.dirty = c.dirty or t.changed and p.verb ~= PEEK and p.verb < RESTORE
  end

  local function load(c, text, p)
    if not inner.load(c, text, p) then
      return false
    end
    attach(c, p)
    return true
  end

  local function advance_bucket(c, p, t)
    local unused = max(0, p.now - c.at) * p.amount / p.window - c.used + c.part / c.window
    inner.advance(c, p)
    if c.used == 0 and unused > 0 then
      t.spare, t.full_at = min(t.spare + unused, LATE * p.amount / p.window), c.at
      t.owed = max(0, t.owed - unused / max(1, silent > 0 and silent or regions - 1))
    end
    t.owed = min(t.owed, max(0, t.total - t.acked_total))
    return true
  end

  -- What a window ends above its limit opens the next one's count.
  local function advance_window(c, p, t)
    local used, ends, size = c.used, window_end(c, p), max(p.size, t.size)
    inner.advance(c, p)
    if c.at < ends or kind == ANCHORED and used == 0 and ends == t.period then
      return true
    end
    local passed = math.floor((c.at - ends) / p.window)
    local over = min(used, regions * size) - size * (passed + 1)
    t.spare = min(max(0, -over) + (p.window < LATE / 4 and t.spare or 0), size * math.ceil(LATE / 4 / p.window))
    t.period = ends
    if over > 0 then
      c.used = over
      if kind == ANCHORED then
        c.mark = max(c.mark + 1, ends + passed * p.window)
        c.part = ends + (passed + 1) * p.window
      end
    end
    return true
  end

  -- A sliding window owes what it has held above its limit, and pays by holding less.
  local function advance_sliding(c, p, t)
    local size = max(p.size, t.size)
    if (t.owed > 0 or c.used > size) and p.now > c.at then
      local owed = t.owed + (held_until(c, p.now) - size * (p.now - c.at)) / p.window
      t.owed = min(max(0, owed), (regions - 1) * size)
    end
    return inner.advance(c, p)
  end

  local function advance_quota(c, p, t)
    local used = c.used
    if not inner.advance(c, p) then
      return false
    elseif t.period <= c.at or c.used < used then
      used = 0
      begin_period(t)
    end
    if p.slack > t.floor then
      t.floor, t.spare = p.slack, c.used - used
    end
    t.period = quota_end(c)
    return true
  end

  local advance_kind = is_bucket and advance_bucket or is_window and advance_window
    or kind == SLIDING and advance_sliding or kind == QUOTA and advance_quota or inner.advance

  local function advance(c, p)
    if not c.tally or c.tally.key ~= c.key then -- a count that was put back may have been loaded without
      attach(c, p)
    end
    if p.verb == PEEK and kind ~= LOG then -- c is a copy, and its tally must be one too
      local copy = {}
      for field, value in pairs(c.tally) do
        copy[field] = value
      end
      c.tally = copy
    end
    return advance_kind(c, p, c.tally)
  end

  -- Returns how much of the room this region may use now, and how long to wait if that is too little.
  local function allowance(c, p)
    local t, room, wait = c.tally, inner.room(c, p), 0
    if kind == SLIDING and t.owed >= 1 then
      room = max(0, room - math.floor(t.owed))
      wait = min(t.owed, p.cost) * p.window / p.size
    end
    if silent > 0 or kind == QUOTA or kind == LOG then
      local spent = is_bucket and t.owed or unacknowledged(t, c.at)
      -- With nothing outstanding, one request passes whatever its cost.
      room = min(room, max((room + spent) / regions - spent, spent > 0 and 0 or p.cost))
    end
    return room, wait
  end

  local function charge(c, p, cost)
    if inner.charge then
      inner.charge(c, p, cost)
    end
    note(c, p, cost)
  end

  local function refund(c, p, amount)
    local used = c.used
    inner.refund(c, p, amount)
    if (kind == SLIDING or kind == LOG) and c.tally.rows ~= '' then
      local charged_at = kind == LOG and p.mark or p.mark - p.window
      if charged_at + p.window > c.at and charged_at >= c.tally.reset then
        refund_newest(inner, c, kind, amount - (used - c.used)) -- a peer's refund may have been taken from this charge
      end
    end
    note(c, p, c.used - used)
  end

  local function force(c, p)
    local used = c.used
    inner.force(c, p)
    if kind ~= PENALTY then
      note(c, p, c.used - used)
    end
  end

  -- Forgets what every region charged before a reset at that time.
  local function forget(c, p, time)
    local t = c.tally
    inner.reset(c, p)
    begin_again(t, time)
    begin_period(t)
    t.reset, t.since, t.rows, t.owed, t.floor = time, time, '', 0, 0
  end

  local function reset(c, p)
    local t = c.tally
    forget(c, p, max(p.now, t.born, t.reset) + 1)
    touch(t, p.now)
    t.expires = max(t.expires, server_now + KEEP_RESET)
    return true
  end

  -- Puts back this region's own part of a quota, which an instance remembers with the count.
  local function restore_part(c, part)
    local t = c.tally
    if part > t.earlier then
      c.used, t.earlier = within_bounds(c.used + uncovered(t, part - t.earlier)), part
    end
  end

  -- A count that is put back holds the peers' charges too, and they tell of those again.
  -- So they are told only of this region's part of a quota, and of a lockout.
  local function restore(c, p)
    local t = c.tally
    if inner.restore then
      inner.restore(c, p)
    end
    if kind == QUOTA then
      if t.period ~= quota_end(c) then
        begin_period(t)
      end
      t.period, t.earlier, c.part = quota_end(c), t.earlier + t.mine, 0
    end
    local to_tell = t.version > 0 or p.lasts
    t.covered = t.covered + max(0, c.used - t.known)
    begin_again(t, view_now)
    if p.lasts then
      t.basis, t.since = p.verb == RESTORE and p.now or FROM_RECORD, t.born
    end
    if kind == QUOTA then
      restore_part(c, p.charged)
    end
    t.known = kind == PENALTY and 0 or c.used
    if to_tell then
      touch(t, view_now)
    end
  end

  -- Puts back only this region's part of a quota that has been written since the loss, as when a peer's news came
  -- first. The tally may be a replica's, or a new one. Reports whether it changed anything.
  local function restore_late(c, p)
    local t = c.tally
    if quota_end(p) ~= t.period or p.now < t.reset then
      return false
    elseif p.mark == c.mark and p.now >= t.born and p.now > t.version and p.charged > t.earlier + t.mine then
      catch_up(c, p.now, p.charged - t.earlier)
      return true
    end
    local is_from_before = p.now < t.born and (t.began == 0 or p.now < t.began)
    if not is_from_before or t.basis > 0 and p.charged <= t.earlier then
      return false
    end
    restore_part(c, p.charged)
    t.basis = t.basis > 0 and t.basis or p.now
    touch(t, view_now)
    return true
  end

  -- A window that is over its limit stays until it has paid that back.
  local function recovery(c, p)
    local time, t = inner.recovery(c, p), c.tally
    if (is_window or kind == SLIDING) and p.size > 0 and c.used + t.owed > p.size or kind == SLIDING and t.owed > 0 then
      time = time + min(regions, math.ceil((c.used + t.owed) / max(1, p.size))) * p.window
    end
    return time
  end

  local function save(c, expiry)
    local t, p = c.tally, c.params
    inner.save(c, expiry)
    if kind ~= PENALTY then
      t.known = is_bucket and silent > 0 and max(c.used, t.owed) or c.used
    elseif c.used > 0 and c.mark > t.known then
      add_step(t, c.at, 1, c.mark, 1)
      t.known = c.mark
    end
    if p.amount > 0 and (p.verb < RESET or t.size == 0 and p.verb < RESTORE) then
      t.amount, t.window, t.size = p.amount, p.window, p.size
    end
    local expires = expiry * 1000 + LINGER
    local longer = expires > t.expires
    t.at, t.expires = c.at, longer and expires + LINGER or t.expires
    save_tally(t)
    if t.changed or longer then
      call('ZADD', t.changed and CHANGED or EXPIRIES, format('%d', t.expires), c.key)
    end
  end

  return {
    load = load, save = save, advance = advance, room = inner.room, room_at = inner.room_at, recovery = recovery,
    charge = charge, refund = refund, force = force, reset = reset, restore = restore,
    allowance = kind ~= PENALTY and allowance, forget = forget, window_end = window_end,
    restore_late = kind == QUOTA and restore_late,
  }
end
