-- The files in this folder are joined into one script by script.go. It mirrors the
-- part of package algo that changes state, and the reasons are given there.
-- Numbers here are doubles, which are exact below 2^53.

local call, pack, unpack_fields, format = redis.call, struct.pack, struct.unpack, string.format

local FOREVER, MAX_USED = 2 ^ 52, 4.5e15
local TAKE, PEEK, SETTLE, RENEW, RESET, FORCE, RESTORE, FILL, RAISE = 0, 1, 2, 3, 4, 5, 6, 7, 8
local SLIDING, TOKEN, LOG, FIXED, LEAKY, QUOTA, SLOTS, PENALTY, ANCHORED = 1, 2, 3, 4, 5, 6, 7, 8, 9
local ALLOWED, SLOT_GONE, TOO_COSTLY, BLOCKED, HELD, RESTORED, LOST, UNUSABLE = 0, 3, 6, 7, 252, 253, 254, 255

local time = call('TIME')
local server_now = time[1] * 1e6 + time[2]

-- Redis runs the whole script on every call, so each family of algorithms is a
-- function that defines only what the batch needs. It returns these functions of
-- a counter c and an op's parameters p:
--   load(c, text, p)     false if the key holds something else
--   advance(c, p)        false if it cannot be done
--   room(c, p), recovery(c, p)
--   charge(c, p, cost)   optional: what must happen before c.used grows
--   refund(c, p, amount)
--   force(c, p)          adds p.cost, which may be negative, to what ends at the time p.mark
--   reset(c, p)          empties c, whose key is gone; true if c must be saved all the same
--   restore(c, p)        optional: what must happen once a lost state is put back
--   restore_late(c, p)   with regions: puts back what a newer state lacks, and returns false if that is nothing
--   allowance(c, p)      with regions: the part of the room that this one may use, and a wait
--   save(c, expiry)

-- Divides a*b+add by c, for a c below 2^45.
local function mul_div(a, b, add, c)
  local sum, quotient, remainder = a * b + add, 0, 0
  if sum < 2 ^ 53 then
    remainder = sum % c
    quotient = (sum - remainder) / c
  elseif sum / c > 1.5 * FOREVER then
    quotient = FOREVER
  else
    -- Long multiplication in base 64, reduced by c at each digit so that it stays exact.
    local a_remainder = a % c
    local a_quotient = (a - a_remainder) / c
    for shift = 48, 0, -6 do
      local digit = (b - b % 2 ^ shift) / 2 ^ shift % 64
      sum = remainder * 64 + a_remainder * digit + (shift == 0 and add or 0)
      remainder = sum % c
      quotient = quotient * 64 + a_quotient * digit + (sum - remainder) / c
    end
  end
  if quotient >= FOREVER then
    return FOREVER, 0
  end
  return quotient, remainder
end

local last_second, last_expiry

-- Returns the expiry of a key that recovers in so many microseconds.
local function expiry_after(recovery, p)
  local second = (server_now + recovery) / 1e6 + p.margin
  second = second - second % 1 + 1
  if second ~= last_second then
    last_second, last_expiry = second, format('%d000', second)
  end
  return last_expiry
end

-- Returns false for numbers that this script cannot have written.
local function set_state(c, at, used, part, mark)
  c.at, c.used, c.part, c.mark = at, used, part, mark
  return at >= 0 and at < 2 ^ 53 and used >= 0 and used <= MAX_USED and part >= 0 and mark >= 0
end

local function next_mark(c)
  c.mark = c.at > c.mark and c.at or c.mark + 1
end

local function plain_room(c, p)
  return p.size - c.used
end

local function within_bounds(used)
  return used < 0 and 0 or used > MAX_USED and MAX_USED or used
end
