
-- Carries out a batch of calls, in order, with one read and one write of each key.
--
-- KEYS      the batch's distinct counters
-- ARGV[1]   four bytes for each op: its key, its recipe, and whether it is the
--           last op of its call, and the last op on its key
-- ARGV[2..] the distinct recipes: everything about an op but its key
-- Returns   for each op its verdict and the state that it left, from which Go works
--           out what the caller is told; and then Redis's time

local ALLOWED, SLOT_GONE, TOO_COSTLY, BLOCKED, UNUSABLE = 0, 3, 6, 7, 255

local time = call('TIME')
local server_now = time[1] * 1e6 + time[2]

local recipes, algorithms = {}, {}
for i = 2, #ARGV do
  local verb, kind, shadow, refusal, now, cost, amount, window, size, slack, lease, mark, charged =
    unpack_fields('<BBBBddddddddd', ARGV[i])
  if not algorithms[kind] then
    local family = (kind == TOKEN or kind == LEAKY) and buckets or (kind == LOG or kind == SLOTS) and entries or windows
    algorithms[kind] = family(kind)
  end
  recipes[i - 1] = {
    verb = verb, kind = kind, algorithm = algorithms[kind], shadow = shadow == 1, refusal = refusal,
    now = now < 0 and server_now or now, cost = cost, amount = amount, window = window, size = size, slack = slack,
    lease = lease, mark = mark, charged = charged, text = ARGV[i],
    -- Seconds that a key outlives its recovery. It expires in real time, which a set clock may lag behind.
    margin = now < 0 and 1 or 10,
  }
end

local texts, counters = call('MGET', unpack(KEYS)), {}
local spare, spares = {}, 0 -- a new table for each key would cost as much as its decision

-- Returns the counter advanced for r, or false if its key is unusable.
local function open(k, r)
  local c, has_entries = counters[k], r.kind == LOG or r.kind == SLOTS
  if not c then
    if spares > 0 then
      c, spares = spare[spares], spares - 1
    else
      c = { key = 0, recipe = 0, dirty = 0, at = 0, used = 0, part = 0, mark = 0, amount = 0, window = 0, size = 0 }
    end
    c.key, c.recipe, c.dirty = KEYS[k], false, false
    -- MGET shows a key of another type as missing, and SET would destroy it.
    if not texts[k] and not has_entries and call('EXISTS', c.key) == 1 or not r.algorithm.load(c, texts[k]) then
      return false
    end
    counters[k] = c
  end
  if r.verb == PEEK and not has_entries then
    local copy = {}
    for field, value in pairs(c) do
      copy[field] = value
    end
    c = copy
  end
  c.recipe = r
  return r.algorithm.advance(c, r) and c
end

local last_second, last_expiry

local function close(k)
  local c = counters[k]
  if not c then
    return
  elseif c.dirty then
    local r = c.recipe
    local second = (server_now + r.algorithm.recovery(c, r) + (c.at - r.now)) / 1e6 + r.margin
    second = second - second % 1 + 1
    if second ~= last_second then
      last_second, last_expiry = second, format('%d000', second)
    end
    r.algorithm.save(c, last_expiry)
  end
  spares = spares + 1
  spare[spares], counters[k] = c, nil
end

local function charge(c, r, cost)
  if cost > 0 then
    if r.algorithm.charge then
      r.algorithm.charge(c, r, cost)
    end
    c.used, c.dirty = c.used + cost, true
  end
end

local function amend(c, r)
  if r.verb == RENEW then
    return r.algorithm.renew(c, r) and ALLOWED or SLOT_GONE
  elseif r.kind ~= SLOTS and r.cost >= r.charged then
    charge(c, r, math.min(r.cost - r.charged, MAX_USED - c.used))
  elseif c.used + c.part > 0 then
    c.dirty = true
    r.algorithm.refund(c, r, r.kind == SLOTS and r.charged or r.charged - r.cost)
  end
  return ALLOWED
end

local steps, byte, results, done = ARGV[1], string.byte, { 0, 0 }, 0

-- The call in hand, with four places for each of its ops.
local pending, length, passed, usable = { 0, 0, 0, 0 }, 0, true, true

for i = 1, #steps, 4 do
  local k, recipe, ends_call, ends_key = byte(steps, i, i + 3)
  local r, c, verdict = recipes[recipe], false, ALLOWED
  if r.verb > RENEW then
    call('DEL', KEYS[k])
    texts[k], counters[k] = false, nil
  elseif r.refusal == BLOCKED then
    verdict = BLOCKED
  else
    c = counters[k]
    if not c or c.recipe ~= r then
      c = open(k, r)
    end
    if not c then
      usable = false
    elseif r.verb > PEEK then
      c, verdict = false, amend(c, r)
    else
      if r.kind == PENALTY and r.verb == TAKE and c.used == 0 and length > 0 then
        local guard = pending[length - 1]
        if guard ~= ALLOWED and guard < TOO_COSTLY then
          c.used, c.mark, c.dirty = 1, c.at + r.window, true
        end
      end
      if r.refusal == TOO_COSTLY or r.algorithm.room(c, r) < (r.kind == LEAKY and 1 or r.cost) then
        verdict = r.refusal
      end
    end
  end
  passed = passed and (verdict == ALLOWED or r.shadow)
  pending[length + 1], pending[length + 2], pending[length + 3], pending[length + 4] = c, r, verdict, ends_key == 1 and k
  length = length + 4

  if ends_call == 1 then
    for j = 1, length, 4 do
      c, r, verdict, k, done = pending[j], pending[j + 1], pending[j + 2], pending[j + 3], done + 1
      if c and usable then
        if passed and verdict == ALLOWED and r.verb == TAKE then
          charge(c, r, r.cost)
        end
        local next_cost = verdict == ALLOWED and r.cost == 0 and 1 or r.cost
        local room_at = r.kind == LOG and r.algorithm.room_at(c, r, math.min(next_cost, r.size)) or 0
        results[done] = pack('<Bddddd', verdict, c.at, c.used, c.part, c.mark, room_at)
      else
        results[done] = pack('<Bddddd', usable and verdict or UNUSABLE, 0, 0, 0, 0, 0)
      end
      if k then
        close(k)
      end
    end
    length, passed, usable = 0, true, true
  end
end

results[done + 1] = pack('<d', server_now)
return table.concat(results)
