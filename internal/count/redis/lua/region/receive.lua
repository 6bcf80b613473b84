
local now = view_now
-- How far apart clocks may be at the turn of a period, and how often changes are sealed.
local SKEW, SEAL_GAP = 5e6, 50e3

local function add(c, p, inner, amount, ends)
  p.cost, p.mark = amount, ends
  inner.force(c, p)
end

-- Takes up to amount from the room that went unused, and returns what it took.
local function take_spare(t, amount)
  local taken = max(0, min(amount, t.spare))
  t.spare = t.spare - taken
  return taken
end

local function land_in_bucket(c, p, inner, amount, ends, first, m)
  local t, rate, paid = c.tally, c.amount / c.window, 0
  if amount > 0 and ends <= now then
    -- It takes no more than the peer's own bucket still lacks, and leaves no debt.
    amount = max(0, min(amount, math.ceil(m.known - max(0, now - m.at) * rate), c.size - c.used))
  elseif amount > 0 then
    -- Had it come at once, the refill that has overflowed since would have paid for it.
    local overflowed = max(0, t.full_at - (first - LATE)) * rate
    -- What overflowed before that is kept only for the charges on slower links.
    t.spare = min(t.spare, overflowed + LATE / 4 * rate)
    paid = take_spare(t, min(amount, overflowed))
  end
  add(c, p, inner, amount - math.floor(paid), 0)
  c.part = c.part + math.ceil(paid % 1 * c.window)
  if c.part >= c.window then
    c.part = c.part - c.window
    add(c, p, inner, -1, 0)
  end
end

local function land_in_window(c, p, inner, amount, ends)
  if ends > now then
    -- A refund goes to the window as it is here, whose end may differ, and which may have been reset.
    add(c, p, inner, amount, p.kind == FIXED and c.mark or amount < 0 and c.mark + p.window or ends)
  elseif ends > now - LATE and amount > 0 then
    amount = amount - take_spare(c.tally, amount)
    if amount > 0 then
      add(c, p, inner, amount, p.kind == FIXED and c.mark or c.used > 0 and c.part or now + p.window)
    end
  end
end

local function land_in_sliding(c, p, inner, amount, ends, first)
  if amount > 0 then
    local t = c.tally
    local is_over = p.kind == SLIDING and (t.owed > 0 or c.used + amount > p.size)
    -- A step ends with its last charge. For a caller within the limit, a sliding window lets the others go early.
    local expires = (p.kind == LOG or is_over) and ends or max(first, ends - SEAL_GAP)
    add(c, p, inner, amount, expires)
    local on_the_way = max(0, now - (ends - p.window))
    if is_over and on_the_way < LATE then -- it owes for that time too
      t.owed = t.owed + amount * min(1, on_the_way / p.window)
    end
  end
  if amount < 0 and ends > now then
    refund_newest(inner, c, p.kind, -amount)
  end
end

local function land_in_quota(c, amount, floor)
  local t = c.tally
  if floor > t.floor then
    t.floor, t.spare, c.used = floor, max(0, floor - c.used), max(c.used, floor)
  elseif floor < t.floor and t.spare > 0 then
    -- It was spent from credits that have expired since, and the floor has counted those.
    local counted = min(amount, t.spare)
    t.spare, amount = t.spare - counted, amount - counted
  end
  c.used = max(t.floor, within_bounds(c.used + amount))
end

-- Reports whether a step belongs to a window that by this region's clock has yet to open.
local function is_early(c, p, ends)
  if p.kind == QUOTA then
    return ends > quota_end(c) and quota_end(c) - now < SKEW
  elseif p.kind == FIXED then
    return ends > c.mark
  end
  return p.kind == ANCHORED and c.used > 0 and ends - p.window >= c.part
end

-- Applies the steps that are new, and returns false if some must wait.
local function apply_steps(c, p, inner, m, r)
  local t, kind = c.tally, p.kind
  local may_be_covered = r.under ~= t.born and m.began <= t.born
  for i = 1, #m.steps, STEP_BYTES do
    local version, ends, total, first = unpack_fields(STEP, m.steps, i)
    if version > r.version then
      if is_early(c, p, ends) then
        return false
      end
      local charged = total - r.total
      local amount = may_be_covered and ends > now and uncovered(t, charged) or charged
      r.version, r.total = version, total
      if kind == TOKEN or kind == LEAKY then
        land_in_bucket(c, p, inner, amount, ends, first, m)
      elseif kind == FIXED or kind == ANCHORED then
        land_in_window(c, p, inner, amount, ends)
      elseif kind == SLIDING or kind == LOG then
        land_in_sliding(c, p, inner, amount, ends, first)
      elseif kind == PENALTY then
        add(c, p, inner, 1, ends)
        t.known = max(t.known, ends)
      elseif ends > now then
        r.part = r.part + charged
        land_in_quota(c, amount, first)
      end
    end
  end
  r.version = max(r.version, m.version)
  return true
end

-- Takes in what each of the two regions had charged to a quota before it was last born.
local function apply_earlier(c, m, r, echo)
  local t = c.tally
  if m.period > now and m.earlier > r.earlier then
    local more = m.earlier - r.earlier
    -- What is still covered is not the peer's, if it had told of its part before it lost its data.
    local is_new = r.answered == 1 and knows_better(t, m)
    land_in_quota(c, is_new and more or uncovered(t, more), 0)
    r.earlier = m.earlier
  end
  local mine = echo.earlier + (echo.born ~= t.born and echo.part or 0)
  if echo.period > now and echo.born >= t.reset and mine > t.earlier then
    land_in_quota(c, uncovered(t, mine - t.earlier), 0)
    t.earlier = mine
    touch(t, now)
  end
end

-- Reports whether the counter holds anything from before a time.
local function counts_before(t, time)
  local before, place = t.born < time or put_back_from_before(t, time), 1
  while not before and place <= #t.rows do
    local r
    r, place = read_row(t.rows, place)
    before = r.born > 0 and r.born < time
  end
  return before
end

local function apply_reset(c, p, algorithm, time)
  local t = c.tally
  if counts_before(t, time) then
    if p.kind == LOG then
      call('DEL', c.key)
    elseif p.kind == SLIDING then
      redis.pcall('DEL', format1_key(c.key))
    end
    algorithm.forget(c, p, time)
  end
  t.reset = time
end

local function take_acknowledgement(t, r, echo)
  if echo.born ~= t.born then
    return
  elseif r.under ~= t.born then
    r.under, r.acked_version, r.acked_total = t.born, min(0, r.acked_version), 0
  end
  if echo.version > r.acked_version then
    r.acked_version, r.acked_total = echo.version, echo.total
  end
end

local function apply(c, p, inner, m, r, echo)
  local t = c.tally
  if p.kind == QUOTA then
    if m.period > now and is_early(c, p, m.period) then
      return
    elseif r.period <= now then
      r.part, r.earlier = 0, 0
    end
    r.period = t.period
    if t.basis == 0 and m.basis > 0 and m.period > now then
      t.basis = PEER_PUT_BACK
    end
  end
  local earlier, under = r.earlier, r.under
  if m.born > r.born then
    -- It has forgotten its own charges, and so this region's too.
    r.earlier, r.part = r.earlier + r.part, 0
    r.acked_version = r.born > 0 and -1 or r.acked_version
    r.born, r.version, r.total, r.answered = m.born, 0, 0, r.under == t.born and 1 or 0
  end
  if echo.born > t.born then -- this region's clock has gone back, and the peer would take it for its former self
    t.born = echo.born + 1
    touch(t, now)
  end
  if p.kind == QUOTA then
    if echo.born == t.born and echo.version > t.version and echo.period > now then
      catch_up(c, echo.version, echo.part) -- the peer has heard more of this region than it remembers
    end
    apply_earlier(c, m, r, echo)
  end
  -- An acknowledgement counts only with all the charges that the peer had made by then.
  if apply_steps(c, p, inner, m, r) then
    take_acknowledgement(t, r, echo)
  end
  if t.basis ~= 0 and (r.earlier ~= earlier or r.under ~= under) then
    touch(t, now) -- the figures that the regions compare have changed
  end
end

local inners, algorithms = {}, {}

local function algorithm_of(kind)
  if not inners[kind] then
    inners[kind] = family_of(kind)(kind)
    algorithms[kind] = across_regions(inners[kind], kind)
  end
  return algorithms[kind], inners[kind]
end

-- Takes in a message from a peer that has charged nothing, which needs no counter.
-- Returns the tally and the peer's row, or nothing if the message says more.
local function receive_acknowledgement(key, m, echo)
  local t = m.version == 0 and load_tally(key)
  local r = t and row_of(t, PEER)
  if not t or r.born > 0 and r.born ~= m.born or m.reset > t.reset or m.born < t.reset
    or echo.born ~= t.born or echo.version > t.version or echo.earlier > t.earlier or t.basis ~= 0 then
    return
  end
  r.born, t.members = m.born, 0
  take_acknowledgement(t, r, echo)
  set_row(t, r)
  save_tally(t)
  return t, r
end

-- Returns the tally, the peer's row, and whether the peer has begun again; or nothing if the key is unusable.
local function receive_charges(key, m, echo)
  local algorithm, inner = algorithm_of(m.kind)
  local p = {
    verb = FORCE, kind = m.kind, now = now, amount = m.amount, window = m.window, size = m.size, slack = 0,
    cost = 0, mark = 0, margin = now == server_now and 1 or 10,
  }
  local c = { key = key, params = p, dirty = false }
  local stored = m.kind ~= LOG and redis.pcall('GET', key)
  if type(stored) == 'table' or not algorithm.load(c, stored, p) then
    return
  end
  if m.kind == QUOTA then
    -- The peer's period stands in for the calendar. Without one, the counter is empty and any end will do.
    local ends = max(m.period, quota_end(c), now - now % 1e6 + 1e6)
    -- A counter that a decision has kept past its end stays for as long.
    local kept = stored and max(0, redis.call('PTTL', key) * 1e3 - (c.mark - now) - (p.margin + 1) * 1e6) or 0
    p.text = pack('<ddddd', kept, 0, ends, FOREVER * 2, FOREVER * 2)
  end
  algorithm.advance(c, p)
  local t = c.tally
  if m.reset > t.reset then
    apply_reset(c, p, algorithm, m.reset)
  end
  local r = row_of(t, PEER)
  local reborn = r.born > 0 and m.born > r.born
  local missed_reset = m.born < t.reset or m.reset < t.reset and put_back_from_before(m, t.reset)
  if not missed_reset and m.born >= r.born then
    apply(c, p, inner, m, r, echo)
    set_row(t, r)
    if m.kind == QUOTA and t.basis ~= 0 then
      agree_on_rest(c, m)
    end
    t.members = 0 -- so that the next decision looks at the acknowledgements
  end
  algorithm.save(c, expiry_after(algorithm.recovery(c, p) + (c.at - now), p))
  return t, r, reborn
end

local function receive(key, text)
  local m, asks, echo = read_message(text)
  local t, r, reborn = receive_acknowledgement(key, m, echo)
  if not t then
    t, r, reborn = receive_charges(key, m, echo)
  end
  if not t then
    return
  elseif asks or reborn and awaits(t, r) then
    call('ZADD', WAITING, 'LT', format('%d', now), key)
  elseif not awaits(t, r) and tonumber(call('ZSCORE', WAITING, key) or 0) > now then
    call('ZREM', WAITING, key) -- it was waiting only to be sent again
  end
end

for i = 5, #KEYS do
  if ARGV[i - 2]:byte() == FORMAT then
    receive(KEYS[i], ARGV[i - 2])
  end
end
return #KEYS - 4
