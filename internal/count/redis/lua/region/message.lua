
-- Reports whether a peer has yet to acknowledge the tally as it is.
local function awaits(t, r)
  return r.acked_version < 0 or (r.under == t.born and r.acked_version or 0) < t.version
end

-- Returns the steps that a peer needs. Of those that it has acknowledged, the first and the last
-- stay, so that the sum of the others still lands if it has lost them.
local function steps_for(t, r)
  local steps, last = t.steps, STEP_BYTES + 1
  if r.under ~= t.born or t.kind == QUOTA or t.kind == FIXED or t.kind == ANCHORED then
    return steps
  end
  while last + STEP_BYTES < #steps and unpack_fields('<d', steps, last + STEP_BYTES) <= r.acked_version do
    last = last + STEP_BYTES
  end
  return steps:sub(1, STEP_BYTES) .. steps:sub(last)
end

-- After a loss of data, a quota's count may hold more or less than the regions' parts add up to. Regions then
-- compare these figures, and recover.lua has them agree:
--   rest      the count less all the parts
--   earlier   the sum of what each charged before it was last born. Rests compare only where this is the same
--   final     1 once no peer can have more to tell of what a count that was put back holds
--   basis, since, covered, floor, spare   as in the tally
local FIGURES = '<dddddddd'

-- Takes the peers' names from that place in text, where each ends with a zero.
local function figures_of(t, used, now, text, place)
  local parts, earlier, answered = t.earlier + t.mine, t.earlier, true
  while place <= #text do
    local name
    name, place = unpack_fields('<s', text, place)
    local r = row_of(t, name)
    if r.period > now then
      parts, earlier = parts + r.earlier + r.part, earlier + r.earlier
    end
    answered = answered and r.under == t.born
  end
  return used - parts, earlier, (answered or t.covered == 0) and 1 or 0
end

-- A message is the told part of a tally, whether it asks to be acknowledged, the row of the peer that
-- it is for, and after a loss of data the figures above.
local function message_text(t, r, now, peers)
  local text = told_text(t, steps_for(t, r)) .. (awaits(t, r) and '?' or '.') .. row_text(r)
  if t.basis == 0 then
    return text
  end
  local rest, earlier, final = figures_of(t, t.known, now, peers, 1)
  return text .. pack(FIGURES, rest, earlier, final, t.basis, t.since, t.covered, t.floor, t.spare)
end

local function read_message(text)
  local m, length = read_told(text)
  local after = TOLD_BYTES + length + 1
  local echo, place = read_row(text, after + 1)
  m.steps = text:sub(TOLD_BYTES + 1, after - 1)
  if place <= #text then
    m.rest, m.all_earlier, m.final, m.basis, m.since, m.covered, m.floor, m.spare = unpack_fields(FIGURES, text, place)
  end
  return m, text:sub(after, after) == '?', echo
end
