-- Carries out a batch of calls, in order, with one read and one write of each key.
--
-- KEYS      the batch's distinct counters
-- ARGV[1]   three bytes for each op: its key, its recipe, and 1 if it ends a call
-- ARGV[2..] the distinct recipes: everything about an op but its key
-- Returns   for each op its verdict, remaining, reset, delay and mark

local TAKE, PEEK, SETTLE, RENEW = 0, 1, 2, 3
local LOG, LEAKY, SLOTS, PENALTY = 3, 5, 7, 8
local ALLOWED, SLOT_GONE, TOO_COSTLY, BLOCKED, UNUSABLE = 0, 3, 6, 7, 255
local RESULT = '<Bdddd'

local time = call('TIME')
local server_now = time[1] * 1e6 + time[2]

local recipes = {}
for i = 2, #ARGV do
  local verb, kind, shadow, refusal, now, cost, amount, window, size, slack, max_wait, max_cost, lease, mark, charged,
    calendar_at = unpack_fields('<BBBBddddddddddd', ARGV[i])
  recipes[i - 2] = {
    verb = verb, settles = verb == SETTLE, kind = kind, algorithm = kinds[kind], shadow = shadow == 1,
    refusal = refusal, cost = cost, now = now < 0 and server_now or now,
    amount = amount, window = window, size = size, slack = slack, max_wait = max_wait, max_cost = max_cost,
    lease = lease, mark = mark, charged = charged, text = ARGV[i], calendar_at = calendar_at,
    -- A key expires in real time, which a set clock may lag behind.
    margin = now < 0 and 1000 or 10000,
  }
end

local texts, counters = call('MGET', unpack(KEYS)), {}

-- Returns the counter advanced for r, or nothing if its key is unusable.
local function open(k, r)
  local c = counters[k]
  if c and c.recipe == r then
    return c
  end
  local has_entries = r.kind == LOG or r.kind == SLOTS
  if not c then
    -- MGET shows a key of another type as missing, and SET would destroy it.
    if not texts[k] and not has_entries and call('EXISTS', KEYS[k]) == 1 then
      return nil
    end
    c = r.algorithm.load(KEYS[k], texts[k])
    if not c then
      return nil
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
  if r.algorithm.advance(c, r) then
    c.recipe = r
    return c
  end
end

local function charge(c, r, cost)
  if cost == 0 then
    return 0
  end
  r.algorithm.charge(c, r, cost)
  c.used, c.dirty = c.used + cost, true
  return c.mark
end

local function judge(c, r)
  local room = r.algorithm.room(c, r)
  if r.refusal == TOO_COSTLY or room < (r.kind == LEAKY and 1 or r.cost) then
    return r.refusal
  end
  return ALLOWED
end

local function conclude(c, r, verdict, passed)
  local algorithm, lag, delay, mark = r.algorithm, c.at - r.now, 0, 0
  if passed and verdict == ALLOWED then
    if r.max_wait > 0 and c.used > 0 then
      delay = algorithm.recovery(c, r) + lag
    end
    if r.verb == TAKE then
      mark = charge(c, r, r.cost)
    end
  end
  local remaining, reset = algorithm.room(c, r), 0
  if verdict ~= ALLOWED and verdict ~= TOO_COSTLY then
    reset = algorithm.wait(c, r, r.cost)
  elseif remaining <= 0 and r.kind ~= PENALTY then
    reset = algorithm.wait(c, r, min(max(r.cost, 1), r.max_cost))
  elseif r.kind == SLOTS then
    reset = min(c.used, 1) * ESTIMATE
  else
    reset = algorithm.recovery(c, r)
  end
  return pack(RESULT, verdict, remaining, reset > 0 and reset + lag or 0, delay, mark)
end

local function amend(c, r)
  if r.verb == RENEW then
    return renew(c, r) and ALLOWED or SLOT_GONE
  elseif r.verb == SETTLE and r.kind ~= SLOTS and r.cost >= r.charged then
    charge(c, r, min(r.cost - r.charged, MAX_USED - c.used))
  elseif r.verb == SETTLE then
    c.dirty = c.dirty or c.used > 0 or c.part > 0
    r.algorithm.refund(c, r, r.kind == SLOTS and r.charged or r.charged - r.cost)
  end
  return ALLOWED
end

local steps, byte = ARGV[1], string.byte
local results, op_counter, op_recipe, op_verdict = {}, {}, {}, {}
local first, passed, usable = 1, true, true

for i = 1, #steps / 3 do
  local k, recipe, ends_call = byte(steps, 3 * i - 2, 3 * i)
  local r, c, verdict = recipes[recipe], false, ALLOWED
  if r.verb > RENEW then
    call('DEL', KEYS[k + 1])
    texts[k + 1], counters[k + 1] = false, nil
  elseif r.refusal == BLOCKED then
    verdict = BLOCKED
  else
    c = open(k + 1, r) or false
    if not c then
      usable = false
    elseif r.verb > PEEK then
      c, verdict = false, amend(c, r)
    else
      local guard = i > first and op_verdict[i - 1] or ALLOWED
      if r.kind == PENALTY and r.verb == TAKE and c.used == 0 and guard ~= ALLOWED and guard < TOO_COSTLY then
        c.used, c.mark, c.dirty = 1, c.at + r.window, true
      end
      verdict = judge(c, r)
    end
  end
  op_counter[i], op_recipe[i], op_verdict[i] = c, r, verdict
  passed = passed and (verdict == ALLOWED or r.shadow)

  if ends_call == 1 then
    for j = first, i do
      if usable and op_counter[j] then
        results[j] = conclude(op_counter[j], op_recipe[j], op_verdict[j], passed)
      else
        results[j] = pack(RESULT, usable and op_verdict[j] or UNUSABLE, 0, 0, 0, 0)
      end
    end
    first, passed, usable = i + 1, true, true
  end
end

for k = 1, #KEYS do
  local c = counters[k]
  if c and c.dirty then
    local r = c.recipe
    r.algorithm.save(c, format('%d', (r.algorithm.recovery(c, r) + c.at - r.now) / 1000 + r.margin))
  end
end

return table.concat(results)
