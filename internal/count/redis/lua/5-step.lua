
-- Returns the function that carries out the op at i, and its call if that ends there.
-- Like the algorithms, it is defined only for a batch that needs it.
local function new_step()
  local algorithms, passed, usable, has_floors = {}, true, true, #header > 16
  local spare, spares = {}, 0 -- a new table for each key would cost as much as its decision

  -- Returns the counter advanced for p: false if its key is unusable, and nil if that is older than its floor.
  local function open(k, p)
    local c, has_entries = counters[k], p.has_entries
    if not p.algorithm then
      local kind = p.kind
      algorithms[kind] = algorithms[kind] or family_of(kind)(kind)
      if p.wrap then -- regions count it together
        algorithms[-kind] = algorithms[-kind] or p.wrap(algorithms[kind], kind)
      end
      p.algorithm = algorithms[p.wrap and -kind or kind]
    end
    if not c then
      if spares > 0 then
        c, spares = spare[spares], spares - 1
      else
        c = {
          key = 0, params = 0, dirty = 0, saved = 0, at = 0, used = 0, part = 0, mark = 0,
          amount = 0, window = 0, size = 0, older = 0, first = 0,
        }
      end
      c.key, c.params, c.dirty = KEYS[k], false, false
      -- MGET shows a key of another type as missing, and SET would destroy it.
      if not texts[k] and not has_entries and call('EXISTS', c.key) == 1 or not p.algorithm.load(c, texts[k], p) then
        return false
      elseif has_floors and p.verb ~= RESET and c.at < unpack_fields('<d', header, 9 + 8 * k) then
        return nil
      end
      counters[k], c.saved = c, c.at
    end
    if p.verb == PEEK and not has_entries then
      local copy = {}
      for field, value in pairs(c) do
        copy[field] = value
      end
      copy.saved, copy.dirty = c.dirty and c.at or c.saved, false
      c = copy
    elseif p.verb >= RESTORE then
      return c
    end
    c.params = p
    return p.algorithm.advance(c, p) and c
  end

  local function close(k)
    local c = counters[k]
    if not c then
      return
    elseif c.dirty then
      local p = c.params
      local recovery = p.verb >= RESTORE and p.lease - server_now or p.algorithm.recovery(c, p) + (c.at - p.now)
      p.algorithm.save(c, expiry_after(recovery, p))
      wrote = true
    end
    spares = spares + 1
    spare[spares], counters[k] = c, nil
  end

  local function charge(c, p, cost)
    if cost > 0 then
      if p.algorithm.charge then
        p.algorithm.charge(c, p, cost)
      end
      c.used, c.dirty = c.used + cost, true
    end
  end

  -- Puts back a state that the key has lost. Its time is p.now, and it expires at p.lease on Redis's clock.
  local function restore(c, p)
    if c.saved >= p.now or c.saved > 0 and not p.lasts then
      if not (p.algorithm.restore_late and p.algorithm.restore_late(c, p)) then
        return ALLOWED
      end
      c.params, c.dirty = p, true
      return RESTORED
    end
    set_state(c, p.now, p.cost, p.charged, p.mark)
    c.params, c.dirty, c.saved = p, true, p.now
    if p.algorithm.restore then
      p.algorithm.restore(c, p)
    end
    return RESTORED
  end

  -- Brings back a quota's count from the record, where the key has no such period. RAISE also lifts a
  -- lower count of that period, unless it has been reset, which changes its mark.
  local function rebuild(c, p)
    if p.lease <= server_now then
      return ALLOWED
    elseif c.mark <= p.now then
      set_state(c, p.now, p.cost, 0, p.mark)
    elseif p.verb == RAISE and c.mark == p.mark and c.used < p.cost then
      c.used = p.cost
    else
      return ALLOWED
    end
    c.params, c.dirty, c.saved = p, true, c.at
    if p.algorithm.restore then
      p.algorithm.restore(c, p)
    end
    return RESTORED
  end

  local function amend(c, p)
    if p.verb == RESTORE then
      return restore(c, p)
    elseif p.verb > RESTORE then
      return rebuild(c, p)
    elseif p.verb == FORCE then
      p.algorithm.force(c, p)
      c.dirty = true
    elseif p.verb == RESET then
      c.dirty = p.algorithm.reset(c, p)
    elseif p.verb == RENEW then
      return p.algorithm.renew(c, p) and ALLOWED or SLOT_GONE
    elseif p.kind ~= SLOTS and p.cost >= p.charged then
      charge(c, p, math.min(p.cost - p.charged, MAX_USED - c.used))
    elseif c.used + c.part > 0 then
      c.dirty = true
      p.algorithm.refund(c, p, p.kind == SLOTS and p.charged or p.charged - p.cost)
    end
    return ALLOWED
  end

  return function(i)
    local k, params_at, calls, ends_key = byte(steps, i, i + 3)
    local p, c, verdict = all_params[params_at], false, ALLOWED
    local verb = p.verb
    if verb == RESET then
      c = open(k, p) -- its marks must not come again
      call('DEL', KEYS[k])
      if p.kind == SLIDING then
        redis.pcall('DEL', format1_key(KEYS[k]))
      end
      texts[k], counters[k] = false, c or nil
    end
    if p.refusal == BLOCKED and verb ~= RESET then
      verdict = BLOCKED
    elseif verb ~= RESET or c or p.lasts then -- what lasts is left empty, so that nobody takes it for lost
      c = counters[k]
      if not c or c.params ~= p then
        c = open(k, p)
      end
      if c == nil then
        c, verdict, passed = false, LOST, false
      elseif not c then
        usable = false
      elseif verb > PEEK then
        verdict = amend(c, p)
      else
        if p.kind == PENALTY and verb == TAKE and c.used == 0 and length > 0 then
          local guard = pending[length - 1]
          if guard ~= ALLOWED and guard < TOO_COSTLY then
            c.used, c.mark, c.dirty = 1, c.at + p.window, true
          end
        end
        local needs = p.kind == LEAKY and 1 or p.cost
        if p.refusal == TOO_COSTLY or p.algorithm.room(c, p) < needs then
          verdict = p.refusal
        elseif p.algorithm.allowance and p.cost > 0 and p.algorithm.allowance(c, p) < needs then
          verdict = HELD
        end
      end
    end
    passed = passed and (verdict == ALLOWED or p.shadow)
    pending[length + 1], pending[length + 2], pending[length + 3], pending[length + 4] =
      c, p, verdict, ends_key == 1 and k
    length = length + 4

    if calls > 0 then
      for j = 1, length, 4 do
        c, p, verdict, k, done = pending[j], pending[j + 1], pending[j + 2], pending[j + 3], done + 1
        if c and usable then
          local extra = 0
          if passed and verdict == ALLOWED and p.verb == TAKE then
            local room = p.algorithm.allowance or p.algorithm.room
            extra = calls > 1 and math.min(calls, math.floor(room(c, p) / p.cost)) or 0
            charge(c, p, calls > 1 and extra * p.cost or p.cost)
          end
          local part, kind = c.part, p.kind
          if (kind == LOG or kind == SLIDING) and p.verb <= PEEK then
            local cost = p.cost == 0 and verdict == ALLOWED and 1 or p.cost
            local room_at = c.used + cost > p.size and p.algorithm.room_at(c, p, cost < p.size and cost or p.size) or 0
            if kind == LOG then
              extra = room_at
            else
              part = room_at
            end
          elseif p.verb == PEEK and (kind == TOKEN or kind == LEAKY) then
            extra = c.parked
          elseif p.wrap and kind == QUOTA then
            part = math.max(0, c.tally.earlier + c.tally.mine)
          end
          if verdict == HELD then
            extra = select(2, p.algorithm.allowance(c, p))
          end
          -- The time of what lasts is that of its latest write, which is its next floor.
          local at = p.lasts and not c.dirty and c.saved or c.at
          results[done] = pack('<Bddddd', verdict, at, c.used, part, c.mark, extra)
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
end
