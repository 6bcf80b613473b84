
-- A tally is what each region has charged to one counter. A slot's tallies are in one hash, by the counter's key.
--
-- What the peers are told:
--   kind, amount, window, size   the rule last applied
--   born      when this region began to count. A later one starts again from nothing, as after a loss of data
--   began     the time of its first charge since then, or 0
--   reset     the time of the latest reset in any region
--   version   grows with every change that the peers must hear of
--   period    when a quota's period ends
--   earlier   what this region had charged in that period before it was born
--   known     the count when the tally was saved, at the time at
--   steps     the running total of its charges less refunds, with a step for each time at which some stop counting
-- What stays here:
--   total, mine   the last step's total, and the part of it that falls in a quota's period
--   acked_version, acked_total   what all the peers that share have acknowledged; members stands for their names
--   covered   how much of a count that was put back the peers may yet tell of
--   basis     the time of the count that was put back, FROM_RECORD, PEER_PUT_BACK, or 0 if nothing was lost
--   since     the time from which the count has missed nothing
--   spare     room that went unused, which a late charge fills first; for a bucket, until the time full_at
--   owed      what a bucket's share or a sliding window has yet to pay back
--   floor     the highest floor that a quota has had
--   rows      for each peer, what has been applied of its charges, and what it has acknowledged
local FORMAT = 1
local FROM_RECORD, PEER_PUT_BACK = 1, -1
local TOLD, KEPT = '<BBdddddddddddH', '<ddddddddddddd'
local TOLD_BYTES, KEPT_BYTES = 92, 104
-- A step is its version, when it ends, its total, and a quota's floor or else when its first charge ends.
local STEP, STEP_BYTES, MAX_STEPS = '<dddd', 32, 20
local ROW, ROW_NUMBERS = '<sdddddddddB', 73

-- Returns the part of a tally that its text starts with, and the length of its steps.
local function read_told(text)
  local _, kind, amount, window, size, born, began, reset, version, period, earlier, known, at, length =
    unpack_fields(TOLD, text)
  return {
    kind = kind, amount = amount, window = window, size = size, born = born, began = began, reset = reset,
    version = version, period = period, earlier = earlier, known = known, at = at, steps = '', rows = '',
    total = 0, mine = 0, acked_version = 0, acked_total = 0, members = 0, covered = 0, spare = 0, full_at = 0,
    owed = 0, floor = 0, expires = 0, basis = 0, since = born, key = false, changed = false,
  }, length
end

local function told_text(t, steps)
  return pack(TOLD, FORMAT, t.kind, t.amount, t.window, t.size, t.born, t.began, t.reset, t.version, t.period,
    t.earlier, t.known, t.at, #steps) .. steps
end

-- Returns nothing if the key has no tally.
local function load_tally(key)
  local text = call('HGET', TALLIES, key)
  if not text or text:byte() ~= FORMAT then
    return
  end
  local t, length = read_told(text)
  local kept = TOLD_BYTES + length + 1
  t.total, t.mine, t.acked_version, t.acked_total, t.members, t.covered, t.spare, t.full_at, t.owed, t.floor,
    t.expires, t.basis, t.since = unpack_fields(KEPT, text, kept)
  t.key, t.steps, t.rows = key, text:sub(TOLD_BYTES + 1, kept - 1), text:sub(kept + KEPT_BYTES)
  return t
end

local function new_tally(key, kind, born)
  local t = read_told(pack(TOLD, FORMAT, kind, 1, 1, 0, born, 0, 0, 0, 0, 0, 0, 0, 0))
  t.key = key
  return t
end

local function save_tally(t)
  call('HSET', TALLIES, t.key, told_text(t, t.steps) .. pack(KEPT, t.total, t.mine, t.acked_version, t.acked_total,
    t.members, t.covered, t.spare, t.full_at, t.owed, t.floor, t.expires, t.basis, t.since) .. t.rows)
end

-- A row's born, version and total are the peer's, as far as they have been applied. Its part and earlier
-- are what the peer has charged in the period. Its acknowledgements are of the tally that was born at under.
-- Answered is 1 if the peer had acknowledged this tally before it was itself last born.
local function new_row(name)
  return {
    name = name, born = 0, version = 0, total = 0, period = 0, part = 0, earlier = 0,
    under = 0, acked_version = 0, acked_total = 0, answered = 0,
  }
end

local function row_text(r)
  return pack(ROW, r.name, r.born, r.version, r.total, r.period, r.part, r.earlier,
    r.under, r.acked_version, r.acked_total, r.answered)
end

local function read_row(text, place)
  local r = new_row()
  r.name, r.born, r.version, r.total, r.period, r.part, r.earlier, r.under, r.acked_version, r.acked_total,
    r.answered, place = unpack_fields(ROW, text, place)
  return r, place
end

-- Returns where a peer's row starts and where the next one does. Both are past the end if it has none.
local function find_row(t, name)
  local place, rows = 1, t.rows
  while place <= #rows do
    local found, numbers = unpack_fields('<s', rows, place)
    if found == name then
      return place, numbers + ROW_NUMBERS
    end
    place = numbers + ROW_NUMBERS
  end
  return place, place
end

local function row_of(t, name)
  local place, after = find_row(t, name)
  return place < after and read_row(t.rows, place) or new_row(name)
end

local function set_row(t, r)
  local place, after = find_row(t, r.name)
  t.rows = t.rows:sub(1, place - 1) .. row_text(r) .. t.rows:sub(after)
end
