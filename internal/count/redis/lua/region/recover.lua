
-- Has the regions agree on a quota after a loss of data. Each one's own part travels as ever. What is left to agree
-- on is the rest: charges that no region knows as its own any more, and credits that have expired.

-- Reports whether a count was put back, and has not been set right by a region that lost nothing.
local function in_doubt(t)
  return t.basis > 0 and t.since > t.basis
end

-- Reports whether a has missed nothing since the count that b put back was taken.
local function knows_better(a, b)
  return in_doubt(b) and a.since <= b.basis
end

-- Reports whether a count was put back as it stood before a reset.
local function put_back_from_before(t, reset)
  return t.basis > FROM_RECORD and t.basis < reset
end

-- Takes the peer's rest if the peer knows better. If neither does, each has only a part of it, so the higher holds.
local function agree_on_rest(c, m)
  local t = c.tally
  if m.final ~= 1 or m.period <= view_now or m.reset ~= t.reset then
    return
  end
  local rest, earlier, final = figures_of(t, c.used, view_now, VIEW, first_name)
  if final ~= 1 or earlier ~= m.all_earlier then
    return -- whichever of the two changes next tells the other
  end
  if knows_better(m, t) then
    t.since = m.since
  elseif knows_better(t, m) or not (in_doubt(m) or in_doubt(t)) or m.rest <= rest then
    return
  elseif m.spare > 0 and (t.spare > 0 or m.floor > t.floor) then
    return -- its rest has expired credits in it, and charges that are on their way may yet come out of those
  elseif t.basis <= 0 then
    t.basis = m.basis
  end
  c.used, t.covered = max(t.floor, within_bounds(c.used + m.rest - rest)), m.covered
  touch(t, view_now)
end
